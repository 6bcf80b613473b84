package storetest

import (
	"context"
	"slices"
	"testing"

	"github.com/weir/weir/internal/algo"
	"github.com/weir/weir/internal/store"
)

// faulty is a memory store that mishears each op, or misreports each result.
type faulty struct {
	store.Store
	mishear   func(*store.Call, *store.Op)
	misreport func(*store.Result)
}

func (f faulty) Apply(ctx context.Context, call store.Call, out []store.Result) error {
	call.Ops = slices.Clone(call.Ops)
	for i := 0; f.mishear != nil && i < len(call.Ops); i++ {
		f.mishear(&call, &call.Ops[i])
	}
	err := f.Store.Apply(ctx, call, out)
	for i := 0; f.misreport != nil && i < len(out); i++ {
		f.misreport(&out[i])
	}
	return err
}

func TestTheModelNoticesAWrongStore(t *testing.T) {
	swap := func(verb, other store.Verb) faulty {
		return faulty{mishear: func(call *store.Call, _ *store.Op) {
			if call.Verb == verb {
				call.Verb = other
			}
		}}
	}
	faults := map[string]faulty{
		"keeps time in milliseconds": {mishear: func(call *store.Call, _ *store.Op) { call.Now -= call.Now % 1000 }},
		"mixes keys up":              {mishear: func(_ *store.Call, op *store.Op) { op.Key = "" }},
		"enforces shadow limits":     {mishear: func(_ *store.Call, op *store.Op) { op.Shadow = false }},
		"holds slots 1µs too long":   {mishear: func(_ *store.Call, op *store.Op) { op.Lease++ }},
		"loses marks":                {mishear: func(_ *store.Call, op *store.Op) { op.Charge.Mark = 0 }},
		"forgives debt": {mishear: func(call *store.Call, op *store.Op) {
			if call.Verb == store.Settle {
				op.Cost = min(op.Cost, op.Charge.Cost)
			}
		}},
		"starts afresh on new numbers": {mishear: func(_ *store.Call, op *store.Op) {
			op.Key += algo.Duration(op.Rule.Amount).String()
		}},
		"ignores resets":         swap(store.Reset, store.Peek),
		"ignores renewals":       swap(store.Renew, store.Peek),
		"never delays":           {misreport: func(r *store.Result) { r.Delay = 0 }},
		"counts in float32":      {misreport: func(r *store.Result) { r.Remaining = int64(float32(r.Remaining)) }},
		"rounds a retry down":    {misreport: func(r *store.Result) { r.RetryAfter &^= 1 }},
		"is always falling back": {misreport: func(r *store.Result) { r.Degraded = true }},
	}
	for name, wrong := range faults {
		t.Run(name, func(t *testing.T) {
			wrong.Store = Memory()
			for seed := range uint64(modelSeeds) {
				if agree(wrong, seed) != nil {
					if err := agree(faulty{Store: Memory()}, seed); err != nil {
						t.Fatalf("the seed fails without the fault too: %v", err)
					}
					return
				}
			}
			t.Error("no seed noticed")
		})
	}
}
