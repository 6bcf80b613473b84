package ledger

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/money"
)

const (
	hourSeconds = 3600
	daySeconds  = 24 * hourSeconds
	// maxTotal is where a sum stops, so that no run of huge costs can overflow a column.
	maxTotal = 100_000_000_000_000_000
	// PostgreSQL's index takes 2,700 bytes of a row, so longer names are cut.
	maxName    = 300
	maxSubject = 900
)

func plus(a, b int64) int64 { return max(-maxTotal, min(a+b, maxTotal)) }

// regionMark comes before the region in the name of a counter that each region has for itself.
const regionMark = "@"

// series names one counter over all its periods.
type series struct {
	Tenant   string         `json:"tenant"`
	Subject  string         `json:"subject"`
	Limit    string         `json:"limit"`
	Counter  string         `json:"counter"`
	Currency money.Currency `json:"currency,omitempty"`
}

// entry is the sum of uses that go to the same rows. The journal stores it, so its JSON names are fixed.
// Times are Unix seconds.
type entry struct {
	entryKey
	totals
}

type entryKey struct {
	series
	KeyID  string `json:"key_id,omitempty"`
	Route  string `json:"route,omitempty"`
	Model  string `json:"model,omitempty"`
	Region string `json:"region,omitempty"`
	Hour   int64  `json:"hour"`

	// The period, as the store or the calendar had it. For credits it is the month.
	Starts int64 `json:"starts"`
	Ends   int64 `json:"ends"`
	Floor  int64 `json:"floor,omitempty"`
	// FromStore says that the store gave Ends. Moves says that the subject's running period now ends then.
	FromStore bool `json:"from_store,omitempty"`
	Moves     bool `json:"moves,omitempty"`

	Credits  bool   `json:"credits,omitempty"`
	Period   string `json:"period"`
	Zone     string `json:"zone"`
	StartDay int    `json:"start_day"`
}

type totals struct {
	Used      int64 `json:"used"`
	Uncounted int64 `json:"uncounted,omitempty"`
	Refused   int64 `json:"refused,omitempty"`
	Included  int64 `json:"included,omitempty"`
	TopUps    int64 `json:"top_ups,omitempty"`
	Size      int64 `json:"size,omitempty"`
	Last      int64 `json:"last"`
	SettlesBy int64 `json:"settles_by,omitempty"`

	InputTokens  int64 `json:"input_tokens,omitempty"`
	OutputTokens int64 `json:"output_tokens,omitempty"`
}

func totalsOf(u *enforce.Use) totals {
	t := totals{
		Used: u.Amount, Uncounted: u.Uncounted, Included: u.Included, TopUps: u.TopUps, Size: u.Rule.Size,
		Last: u.Time.Unix(), SettlesBy: u.SettlesBy, InputTokens: u.InputTokens, OutputTokens: u.OutputTokens,
	}
	if u.Refused {
		t.Refused = 1
	}
	return t
}

func (t *totals) add(other totals) {
	t.Used = plus(t.Used, other.Used)
	t.Uncounted = plus(t.Uncounted, other.Uncounted)
	t.Refused += other.Refused
	t.InputTokens = plus(t.InputTokens, other.InputTokens)
	t.OutputTokens = plus(t.OutputTokens, other.OutputTokens)
	t.Included = max(t.Included, other.Included)
	t.TopUps = max(t.TopUps, other.TopUps)
	t.Size = max(t.Size, other.Size)
	t.Last = max(t.Last, other.Last)
	t.SettlesBy = max(t.SettlesBy, other.SettlesBy)
}

var months = algo.Calendar{Period: algo.Month, Zone: time.UTC, StartDay: 1}

func entryOf(s *enforce.Use, total totals) entry {
	calendar := s.Rule.Calendar
	e := entry{
		entryKey{
			series: series{
				storedName(s.Tenant), stored(s.Subject, maxSubject), s.Space.Name, s.Space.Fingerprint, s.Rule.Currency(),
			},
			KeyID: storedName(s.KeyID), Route: storedName(s.Route), Floor: s.Rule.Floor, Credits: s.Rule.IsBalance(),
			Period: calendar.Period.String(), Zone: calendar.Zone.String(), StartDay: calendar.StartDay,
			Model: storedName(s.Model), Region: s.Region,
		},
		total,
	}
	if s.Regional {
		e.Counter += regionMark + s.Region
	}
	if e.Credits {
		calendar = months
	}
	e.Ends = calendar.End(e.Last*1e6) / 1e6
	if s.Ends != 0 && !e.Credits {
		e.Ends = s.Ends
		e.FromStore = true
	}
	e.Moves = !s.Correction && e.FromStore
	// At a period's edge, the store's clock and the request's time can differ. The store's period holds.
	e.Last = min(e.Last, e.Ends-1)
	e.Starts = calendar.Start(e.Last*1e6) / 1e6
	edge := calendar.End(e.Last*1e6) / 1e6
	if edge < e.Ends && edge-e.Last <= slotSeconds && calendar.End(edge*1e6)/1e6 == e.Ends {
		e.Starts = edge
		e.Last = edge
	}
	e.Hour = e.Last - e.Last%hourSeconds
	return e
}

func storedName(name string) string { return stored(name, maxName) }

// stored returns text as the tables hold it. Text that has to change gains a digest, so that two stay two.
func stored(text string, most int) string {
	if len(text) <= most && database.Text(text) == text {
		return text
	}
	digest := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%s~%x", database.Text(text[:min(len(text), most/3)]), digest[:8])
}
