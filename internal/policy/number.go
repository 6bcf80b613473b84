package policy

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/weir/weir/internal/count/algo"
)

const (
	milli = time.Millisecond
	day   = 24 * time.Hour
	week  = 7 * day
	month = 30 * day
	year  = 365 * day

	maxNumberLength = 64
)

var units = map[string]time.Duration{
	"ms": milli, "msec": milli, "msecs": milli, "millisecond": milli, "milliseconds": milli,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day,
	"w": week, "wk": week, "wks": week, "week": week, "weeks": week,
	"mo": month, "month": month, "months": month,
	"y": year, "yr": year, "yrs": year, "year": year, "years": year,
}

var multipliers = map[string]int64{"": 1, "k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "billion": 1e9}

var (
	// numberThenWord takes one term, such as "1.5k" or "30 min", off the front of a text.
	numberThenWord = regexp.MustCompile(`^([\d.][\d.,_ ]*?) ?(?:(\pL+) ?|$)`)
	decimal        = regexp.MustCompile(`^(?:(?:\d+|[1-9]\d{0,2}(?:[,_ ]\d{3})+)(?:\.\d+)?|\.\d+)$`)
	// dottedGroups matches 1.000, which is a thousand in much of the world and one in the rest.
	dottedGroups = regexp.MustCompile(`^[1-9]\d{0,2}(?:\.\d{3})+$`)
	ungroup      = strings.NewReplacer(",", "", "_", "", " ", "")
)

// ParseDuration reads a length of time such as 200ms, 1.5h, "2 days" or 1h30min.
// A month is 30 days and a year 365.
func ParseDuration(text string) (time.Duration, error) {
	var length time.Duration
	normal, err := normalise(text)
	if err == nil {
		length, err = parseDuration(normal)
	}
	if err != nil {
		return 0, fmt.Errorf("%s is not a duration: %w", quote(text), err)
	}
	return length, nil
}

func parseDuration(text string) (time.Duration, error) {
	if text == "0" {
		return 0, nil
	}
	const unitNames = "ms, s, min, h, d, w, month or year"
	var total big.Rat
	for previous := time.Duration(math.MaxInt64); ; {
		term := numberThenWord.FindStringSubmatch(text)
		if term == nil || term[2] == "" {
			return 0, fmt.Errorf("write the time as a number and one of %s", unitNames)
		}
		unit, known := units[term[2]]
		if !known {
			return 0, fmt.Errorf("unknown unit %q; use %s", term[2], unitNames)
		}
		if unit >= previous {
			return 0, errors.New("write each unit once, the longest first, as in 1h30min")
		}
		amount, err := parseDecimal(term[1])
		if err != nil {
			return 0, err
		}
		total.Add(&total, amount.Mul(amount, big.NewRat(int64(unit), 1)))
		text = text[len(term[0]):]
		previous = unit
		if text == "" {
			break
		}
	}
	nanoseconds := new(big.Int).Quo(total.Num(), total.Denom())
	if !atMost(nanoseconds, int64(100*year)) {
		return 0, errors.New("the time is longer than 100 years")
	}
	return time.Duration(nanoseconds.Int64()), nil
}

// parseWrittenAmount is parseAmount for text that has not been normalised.
func parseWrittenAmount(text string) (*big.Rat, error) {
	normal, err := normalise(text)
	if err != nil {
		return nil, err
	}
	return parseAmount(normal)
}

// parseCount reads a whole amount.
func parseCount(text string) (int64, error) {
	amount, err := parseWrittenAmount(text)
	if err != nil {
		return 0, err
	}
	if !amount.IsInt() {
		return 0, fmt.Errorf("%s is not a whole number", quote(text))
	}
	return amount.Num().Int64(), nil
}

// parseAmount reads a number from 0 to 10^12, such as 1,000 or 1.5k.
func parseAmount(text string) (*big.Rat, error) {
	term := numberThenWord.FindStringSubmatch(text)
	if term == nil || term[0] != text || multipliers[term[2]] == 0 {
		return nil, fmt.Errorf("%s is not an amount; write a number from 0 up, such as 20, 1,000 or 10k", quote(text))
	}
	amount, err := parseDecimal(term[1])
	if err != nil {
		return nil, err
	}
	amount.Mul(amount, big.NewRat(multipliers[term[2]], 1))
	if amount.Cmp(big.NewRat(algo.MaxAmount, 1)) > 0 {
		return nil, fmt.Errorf("%s is more than the largest amount, 10^12", quote(text))
	}
	return amount, nil
}

func parseDecimal(text string) (*big.Rat, error) {
	if dottedGroups.MatchString(text) {
		return nil, fmt.Errorf("%s could be thousands or a fraction; write %s, or use more or fewer than three decimals",
			text, strings.ReplaceAll(text, ".", ""))
	}
	if decimal.MatchString(text) {
		if number, ok := new(big.Rat).SetString(ungroup.Replace(text)); ok {
			return number, nil
		}
	}
	return nil, fmt.Errorf("%s is not a number; group thousands as in 1,000 and write fractions as in 1.5", quote(text))
}

// normalise folds letter case and runs of any kind of space.
func normalise(text string) (string, error) {
	if len(text) > maxNumberLength {
		return "", fmt.Errorf("it is longer than the limit of %d bytes", maxNumberLength)
	}
	return strings.Join(strings.Fields(strings.ToLower(text)), " "), nil
}

func atMost(n *big.Int, limit int64) bool { return n.Cmp(big.NewInt(limit)) <= 0 }
