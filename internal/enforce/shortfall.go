package enforce

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/web/wire"
)

// explainShortfall says why a request is refused by a limit that is not used up: it does not fit this region's share,
// or it is a model call whose reserve does not fit.
func (a *Admission) explainShortfall(r *wire.Refusal) {
	applied := a.Tightest()
	if applied == nil || !applied.ShowsNumbers() || applied.LockedOut() || !applied.Result.Verdict.Exceeded() {
		return
	}
	if a.enforcer.region != "" && applied.hadRoom() {
		r.Detail = strings.Replace(r.Detail, "is used up.", "has room, but not in this region's share of it.", 1)
		return
	}
	if applied.Limit.Cost.LLM == "" {
		return
	}
	left := applied.Told().Remaining
	var reason string
	switch {
	case applied.inFlight != nil && !applied.overBySettled:
		reason = "is reserved by calls that are still running."
	case left <= 0:
		return
	case applied.Op.Rule.Money: // the next sentence says what is left
		reason = "cannot cover this call, which may cost " + applied.Limit.Currency.Format(applied.Op.Cost) + "."
	default:
		reason = fmt.Sprintf("has %d %s left, and this call may use %d.", left, applied.Limit.Unit, applied.Op.Cost)
	}
	r.Detail = strings.Replace(r.Detail, "is used up.", reason, 1)
	r.Detail += a.adviseMaximum(applied, applied.room)
}

// hadRoom reports whether the limit refused a request that the whole of it could have covered.
func (a *Applied) hadRoom() bool {
	return a.Result.Verdict == algo.RateExceeded && a.Op.Cost > 0 && a.Result.Remaining >= a.Op.Cost
}
