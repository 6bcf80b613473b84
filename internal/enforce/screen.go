package enforce

import (
	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/web/problem"
)

// Screen is a front's own say in a request that has been judged, before it is charged. An error refuses it.
// It may be asked twice, so it must leave the request as it is.
type Screen func(*Enforcer, *Judgement) *problem.Error

// The codes with which the proxy's [Screen] keeps an LLM provider's key from a request.
const (
	NotAModelCall = "not_a_model_call"
	NotYourObject = "not_your_object"
)

// Lent is what the proxy's [Screen] has found of a request that may have an LLM provider's key.
type Lent struct {
	Secrets []string        // the fleet's
	Signed  []llm.Reference // those in the body that have the caller's signature
	Dropped [][]byte        // members of the body with some other id, which the call can do without
	Signs   llm.API         // the format of a response whose ids are to be signed, or 0
}
