package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
)

// A receipt is settled by whoever takes its one slot, which is never released.
var (
	claimRule  = &algo.Rule{Kind: algo.Concurrency, Amount: 1, Size: 1}
	claimSpace = count.NewSpace("receipt", claimRule, "settled receipts")
)

// claim returns the op that takes the receipt's slot.
func (r *receipt) claim(lasts time.Duration) count.Op {
	return count.Op{
		Space: claimSpace, Rule: claimRule, Key: fmt.Sprintf("%x.%x", r.issuer, r.serial), Cost: 1,
		Lease: (lasts + maxClockSkew).Microseconds(), OnFailure: count.FailClosed,
	}
}

// claimHere claims the receipt in this process, and reports whether it was claimed already.
func (rs *receipts) claimHere(ctx context.Context, r *receipt, lasts time.Duration) (taken bool, err error) {
	claim := r.claim(lasts)
	claim.Charge.Local = true
	return rs.take(ctx, claim)
}

// claimInRedis is claimHere for the fleet.
//
// On a Cluster the claim lies beside the first charge, or the outage of any primary would hold up the settlements of
// all. The claim under the receipt's own key is then taken only if it can be: the earlier release knows no other.
func (rs *receipts) claimInRedis(ctx context.Context, r *receipt, lasts time.Duration) (taken bool, err error) {
	first := slices.IndexFunc(r.charges, isShared)
	if first < 0 || rs.redis == nil || !rs.redis.IsCluster() {
		return rs.take(ctx, r.claim(lasts))
	}
	charge := &r.charges[first].Op
	beside := r.claim(lasts)
	beside.Space = &count.Space{Name: claimSpace.Name, Fingerprint: beside.Key, Sum: claimSpace.Sum}
	beside.Key = charge.Key[:cmp.Or(charge.TagLen, len(charge.Key))]
	own := r.claim(max(rs.timeLeft(r), 0))
	own.OnFailure = count.FailOpen
	return rs.take(ctx, beside, own)
}

func (rs *receipts) take(ctx context.Context, claims ...count.Op) (taken bool, err error) {
	results := make([]count.Result, len(claims))
	if err := rs.enforcer.Engine().Apply(ctx, count.Take, claims, results); err != nil {
		return false, err
	}
	for _, result := range results {
		if result.Verdict.Exceeded() {
			return true, nil
		}
		if result.Verdict != algo.Allowed {
			err = fmt.Errorf("%w: %v", errUnclaimed, result.Verdict)
		}
	}
	return false, err
}
