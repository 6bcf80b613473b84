package redis

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
)

// The script's reply has a result for each op, and ends with Redis's time.
const (
	resultBytes = 1 + 5*8
	timeBytes   = 8

	verdictHeld     = 252 // there is room, but not in this region's share; the extra number is a wait
	verdictRestored = 253 // Redis had lost the state, and now has it
	verdictLost     = 254 // the key is older than its floor, so the op was not carried out
	verdictUnusable = 255
)

// The numbers that follow a result's verdict.
const (
	resultAt = iota
	resultUsed
	resultPart // for a sliding window, when it has room; for a quota across regions, this region's part
	resultMark
	resultExtra // when a log has room, what a bucket has parked, or how many of a run of equal calls passed
)

var (
	errUnusable = errors.New("a counter's key holds something else, or Redis's clock is a day or more off")
	errLost     = errors.New("a count is missing from Redis")
)

// reply is Redis's answer to a batch.
type reply struct {
	text  string      // from one run of the script
	parts []replyPart // or, from a Cluster node's run for each slot, a part for each op
}

// replyPart is a run's text from one op's result on, or its error.
type replyPart struct {
	text string
	err  error
}

// results reads those of the call that starts at offset in the batch.
func (r *reply) results(offset int, call count.Call, out []count.Result) error {
	if r.parts == nil {
		return decode(r.text[offset*resultBytes:], call, out)
	}
	if err := r.parts[offset].err; err != nil {
		return err
	}
	return decode(r.parts[offset].text, call, out)
}

// decode reads the results of call from the start of reply. The script gives only
// verdicts and states, because Redis's one core is the scarcer.
func decode(reply string, call count.Call, out []count.Result) error {
	for i := range call.Ops {
		verdict := reply[i*resultBytes]
		if verdict == verdictUnusable {
			return errUnusable
		}
		if verdict == verdictLost {
			if call.Verb != count.Settle {
				return errLost
			}
			verdict = 0 // it has gone to the outbox
		}
		out[i] = count.Result{Verdict: algo.Verdict(verdict)}
	}
	if call.Verb != count.Take && call.Verb != count.Peek {
		return nil
	}
	now := call.Now
	passed := count.Passed(call.Ops, out)
	if now == count.OwnClock {
		now = number(reply[len(reply)-timeBytes:], 0)
	}
	for i := range call.Ops {
		op := &call.Ops[i]
		result := &out[i]
		text := reply[i*resultBytes+1:]
		if result.Verdict == algo.Blocked {
			continue
		}
		state := algo.State{
			Rule: op.Rule, At: number(text, resultAt), Used: number(text, resultUsed),
			Part: number(text, resultPart), Mark: number(text, resultMark),
		}
		result.Size = op.Rule.Size
		if call.Verb == count.Peek && op.Rule.Kind.IsBucket() {
			state.Parked = uint32(number(text, resultExtra))
		}
		result.Used = state.InUse()
		roomAt := number(text, resultExtra)
		if op.Rule.Kind == algo.SlidingWindow {
			roomAt = number(text, resultPart)
		}
		if result.Verdict == verdictHeld {
			wait := max(algo.Estimate, number(text, resultExtra))
			result.Verdict = algo.RateExceeded // nothing is used up, and waiting helps
			result.Standing = algo.Standing{Remaining: max(0, result.Size-result.Used), RetryAfter: wait, Reset: wait}
			continue
		}
		result.Standing = state.RemoteStanding(result.Verdict, op.Cost, now, roomAt)
		if !passed || result.Verdict != algo.Allowed {
			continue
		}
		if call.Verb == count.Take {
			result.Charge = count.Charge{Made: true, Cost: op.Cost, Mark: state.Mark}
			state.Used -= op.Cost
		}
		result.Delay = state.Delay(now)
	}
	return nil
}

// number returns the nth double in text.
func number(text string, n int) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(text[8*n:][:8]))))
}
