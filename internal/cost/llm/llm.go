// Package llm knows the formats of OpenAI, Anthropic and Gemini, and of the servers that copy them.
//
// [Read] turns a request into a [Call], whose Reserve is the most that it is expected to use. A [Meter] follows the
// response, and [Call.Used] gives the [Usage] that takes the reserve's place. The package knows nothing of policies
// or prices.
package llm

// API is the format of a call.
type API uint8

// The formats.
const (
	OpenAIChat API = iota + 1 // with the older completions, and whatever is in no other format
	OpenAIResponses
	OpenAIEmbeddings
	Anthropic
	Gemini
)

// IsOpenAI is true of each of OpenAI's formats.
func (a API) IsOpenAI() bool { return a >= OpenAIChat && a <= OpenAIEmbeddings }

// Call is what a request asks of a model.
type Call struct {
	API         API
	Model       string // as the request names it, less Gemini's "models/"; "" if it names none
	ServiceTier string // that it asks for, such as "priority", in lower case
	Free        bool   // it uses no tokens, as a list of models does not
	Stream      bool
	Background  bool // the provider goes on after it has answered

	Prompt    int64 // estimated
	MaxOutput int64 // of all the answers that it asks for
	Guessed   bool  // the request names no maximum, so MaxOutput is a default

	Cap   int64 // if above 0, the maximum that [Call.Rewrite] gives each answer of a call that names none
	Asked bool  // [Call.Rewrite] has asked for the usage

	// The request asks for its prompt to be written to a cache, and to be kept there for an hour.
	Caches, CachesLong bool

	audio   int64  // the part of Prompt that is sound
	ask     *edit  // has a stream report its usage; nil if it will anyway
	capping []edit // add Cap
}

// Reserve is what is charged until the true usage is known.
func (c *Call) Reserve() Usage {
	u := c.PromptAlone()
	u.Answer = c.MaxOutput
	return u
}

// Answers is how many a call that names no maximum asks for.
func (c *Call) Answers() int64 { return c.MaxOutput / DefaultOutput }

// PromptAlone is the reserve without its output.
func (c *Call) PromptAlone() Usage { return Usage{Prompt: c.Prompt - c.audio, AudioIn: c.audio} }

// Used returns what the call is finally charged for. The reading is nil if the response was not seen, the status is 0
// if it is not known, and cut says that the response was not sent to its end.
func (c *Call) Used(r *Reading, status int, cut bool) Usage {
	if r == nil {
		r = new(Reading)
		cut = false // nothing shows how little was sent
	}
	reported := r.Reported()
	sent := r.text.tokens()
	switch {
	case r.HasResult(), reported.Total() > 0 && !cut && !r.provisional && !c.Background:
		return reported
	case status >= 300, r.failed && sent == 0:
		return Usage{}
	case c.Background, !c.Stream && !r.whole, r.events == 0 && !cut:
		return c.Reserve() // the model may have made all that it was asked for
	}
	if reported.Input() == 0 {
		reported = reported.plus(c.PromptAlone())
	}
	reported.Answer += max(0, sent-reported.Output())
	return reported
}
