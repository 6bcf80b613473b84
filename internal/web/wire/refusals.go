package wire

import (
	"net/http"
	"sync/atomic"

	"github.com/weir/weir/internal/count/algo"
)

// Refusals writes the refusals of one limit in one format. They differ only in their cause and
// their wait, so it caches the encoded bodies, which keeps a flood of refusals cheap.
type Refusals struct {
	byWait [64]atomic.Pointer[encodedRefusal]
}

type encodedRefusal struct {
	Refusal
	verdict algo.Verdict
	wait    int64
	body    []byte
}

// Write is [Refusal.Write] for a standing that refused, with the body of [Format.Problem].
func (r *Refusals) Write(w http.ResponseWriter, method string, f Format, s *Standing) {
	verdict := s.Result.Verdict
	wait := Seconds(s.Result.RetryAfter)
	kept := &r.byWait[uint64(wait)%uint64(len(r.byWait))]
	e := kept.Load()
	if e == nil || e.verdict != verdict || e.wait != wait {
		e = &encodedRefusal{Refusal: Refuse([]Standing{*s}), verdict: verdict, wait: wait}
		e.body = f.Problem(&e.Refusal)
		kept.Store(e)
	}
	e.Write(w, method, ProblemContentType, e.body)
}
