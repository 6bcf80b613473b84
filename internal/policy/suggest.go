package policy

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/dustin/go-humanize/english"
)

const (
	maxListed = 40 // enough for the keys of a limit
	// maxSuggestions keeps thousands of wrong names, each compared with thousands of right ones, quick to refuse.
	maxSuggestions = 100
)

// declared holds the routes or the plans. They are referred to in any letter case.
type declared[T any] struct {
	kind, example string
	names         []string // in lower case
	byName        map[string]T
	misses        int
}

func (d *declared[T]) add(name string, value T) {
	name = strings.ToLower(name)
	d.names = append(d.names, name)
	d.byName[name] = value
}

func (d *declared[T]) find(name string) (T, error) {
	value, ok := d.byName[strings.ToLower(name)]
	if ok {
		return value, nil
	}
	advice := fmt.Sprintf("declare it at the top of the file, as in %ss: %s", d.kind, d.example)
	d.misses++
	if len(d.names) > 0 && d.misses <= maxSuggestions {
		if best, near := nearest(strings.ToLower(name), d.names); near {
			advice = fmt.Sprintf("did you mean %s?", quote(best))
		} else {
			advice = fmt.Sprintf("the nearest is %s, or %s", quote(best), advice)
		}
	}
	return value, fmt.Errorf("unknown %s %s; %s", d.kind, quote(name), advice)
}

// suggest says what to write in place of a word that is not among names.
func suggest(word string, names []string) string {
	best, near := nearest(word, names)
	switch {
	case near:
		return fmt.Sprintf("did you mean %q?", best)
	case len(names) == 1:
		return fmt.Sprintf("the only one here is %q", best)
	case len(names) > maxListed:
		return fmt.Sprintf("the nearest is %q", best)
	default:
		return fmt.Sprintf("the nearest is %q, of %s", best, english.WordSeries(names, "and"))
	}
}

// nearest returns the name that is most like word, and whether word looks like a slip for it.
func nearest(word string, names []string) (best string, near bool) {
	word = word[:min(len(word), maxQuoted)]
	least := 0
	for _, name := range names {
		if distance := levenshtein.ComputeDistance(word, name); best == "" || distance < least {
			best = name
			least = distance
		}
	}
	return best, least <= max(2, len(best)/3) && least < len(best)
}

const maxQuoted = 70

// quote makes a user's text safe and short enough for a message.
func quote(text string) string {
	if len(text) > maxQuoted {
		text = strings.ToValidUTF8(text[:maxQuoted], "") + "..."
	}
	return strconv.Quote(text)
}
