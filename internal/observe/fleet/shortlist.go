package fleet

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
)

// Limits are ranked in two classes. Rates are full often and briefly, and would crowd out the rest.
const (
	lasting = iota // quotas, credits and budgets
	passing        // rates
	classes
)

// shortlisted is how many counts of each class an instance notes in a second.
const shortlisted = 16

// shortlist has the fullest of the tenants' counts that the requests of one second met.
type shortlist struct {
	entries []sighting
	floor   float64 // the least share, once the list is full
}

// sighting is a count as a decision left it.
type sighting struct {
	limit      *policy.Limit
	key        string
	caller     limited
	used, size int64
	reset      time.Duration
}

func shareOf(used, size int64) float64 { return float64(used) / float64(max(size, 1)) }

// nominate notes the counts of a's tenant. A decision has the whole fleet's count, under the tenant's own numbers.
func (t *tally) nominate(a *enforce.Admission) {
	if a.Caller == nil || a.Caller.Tenant == "" {
		return
	}
	for i := range a.Limits {
		applied := &a.Limits[i]
		result := &applied.Result
		kind := applied.Limit.Own.Rule.Kind
		if !applied.ShowsNumbers() || result.Used <= 0 || result.Size <= 0 || kind == algo.Concurrency {
			continue
		}
		list := &t.nearest[classOf(applied.Limit)]
		if shareOf(result.Used, result.Size) > list.floor && slices.ContainsFunc(applied.Tier.Per, namesTenant) {
			list.add(a, applied)
		}
	}
}

func classOf(limit *policy.Limit) int {
	if limit.Own.Rule.Kind == algo.Quota || limit.Currency != "" {
		return lasting
	}
	return passing
}

func namesTenant(attr policy.Attr) bool {
	return attr.Kind == policy.AttrTenant || attr.Kind == policy.AttrCaller
}

func (l *shortlist) add(a *enforce.Admission, applied *enforce.Applied) {
	s := l.find(applied)
	if s == nil {
		s = l.makeRoom()
		*s = sighting{limit: applied.Limit, key: applied.Op.Key, caller: callerUnder(a, applied)}
	}
	s.used = applied.Result.Used
	s.size = applied.Result.Size
	s.reset = algo.Duration(applied.Result.Reset)
	if len(l.entries) == shortlisted {
		least := l.least()
		l.floor = shareOf(least.used, least.size)
	}
}

func (l *shortlist) find(applied *enforce.Applied) *sighting {
	for i := range l.entries {
		if s := &l.entries[i]; s.limit == applied.Limit && s.key == applied.Op.Key {
			return s
		}
	}
	return nil
}

func (l *shortlist) makeRoom() *sighting {
	if len(l.entries) == shortlisted {
		return l.least()
	}
	if l.entries == nil {
		l.entries = make([]sighting, 0, shortlisted)
	}
	l.entries = l.entries[:len(l.entries)+1]
	return &l.entries[len(l.entries)-1]
}

func (l *shortlist) least() *sighting {
	least := &l.entries[0]
	for i := range l.entries {
		if s := &l.entries[i]; float64(s.used)*float64(least.size) < float64(least.used)*float64(s.size) {
			least = s
		}
	}
	return least
}
