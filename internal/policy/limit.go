package policy

import (
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/money"
	"github.com/weir/weir/internal/web/wire"
)

// Limit is one entry of limits.
type Limit struct {
	Name          string   // safe as it is in a header, a Redis key and a metric
	RenamedFrom   []string // its earlier names, oldest first
	Description   string
	Unit          string         // a label for what is counted; "" if not set
	Currency      money.Currency // set if it counts money, and then every amount is in billionths of a dollar
	Index         int
	Own           *Tier            // the limit's own numbers
	Plans         map[string]*Tier // by plan name, in lower case
	Routes        []*Route         // nil covers every request
	Except        []*Route
	When          []Condition // all must hold
	Cost          Cost
	OnFailure     *count.FailureMode // nil if not set
	Shadow        bool
	Secondary     bool
	Overridable   bool
	CountStatus   []int      // sorted, with 4xx written out; nil counts every request
	FreeStatus    []int      // as CountStatus, which then has all the others
	CountRefusals bool       // Weir's own answers count, if they have a status in CountStatus
	Block         *algo.Rule // of kind algo.Penalty, or nil
	StartDay      *Attr      // set when start_day is an attribute
	Timezone      *Attr      // set when timezone is an attribute
	Regional      bool       // scope: region; see also PerRegion
	NotifyAt      []int64    // sorted: percentages of a quota, or amounts left of a balance
	Response      Wording
	Next          *Next // nil if not set
	Source        Source

	written *draft // for Restate
}

// TierFor returns the numbers of a plan, named in lower case. An unknown plan has the limit's own.
func (l *Limit) TierFor(plan string) *Tier {
	if len(l.Plans) == 0 {
		return l.Own
	}
	if tier := l.Plans[plan]; tier != nil {
		return tier
	}
	return l.Own
}

// Cost is what a request is charged under one limit.
type Cost struct {
	Default int64
	Routes  map[*Route]int64
	Methods map[string]int64 // by name in upper case, where no route gives a cost
	GraphQL bool             // the query's price
	LLM     Tokens           // of a model call; such a cost is Estimated too

	// Operations has the cost of each type of operation, or is nil. A GraphQL request costs their sum.
	Operations map[string]int64

	// Estimated says that the charge is corrected afterwards, and refunded if the upstream fails.
	Estimated      bool
	RequestJSON    []string // the first that the request has is the estimate
	ResponseJSON   []string // summed
	ResponseHeader string
}

// Tier is a limit with one set of numbers: its own, a plan's, an override's or those announced to come next.
type Tier struct {
	Unlimited     bool   // then only Source is set
	Per           []Attr // empty for global
	Rule          *algo.Rule
	Space         *count.Space
	BlockSpace    *count.Space // set with Limit.Block
	InFlightSpace *count.Space // set if charges that may yet be refunded are told from settled ones
	Wire          *wire.Limit
	Prefetch      time.Duration
	Trial         *Tier // of a Next: the same, with a count of its own
	Source        Source

	Attrs   Terms // the attributes that [Limit.TierOf] fills in
	Overage Overage
	Boost   *Boost // that a caller may start, or nil
	Boosted bool   // Rule is raised by it

	spec        algo.Spec  // of Rule, less what Attrs gives
	withOverage *algo.Rule // nil without overage
	recordAttrs Terms      // Attrs, for a tenant in the record
	needsDate   bool       // the start day is meant for this year alone
	callers     *callersTiers
}

// PerRegion reports whether each region that has a Redis of its own counts the limit alone. Slots never travel.
func (l *Limit) PerRegion() bool { return l.Regional || l.Own.Rule.Kind == algo.Concurrency }
