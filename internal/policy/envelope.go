package policy

import "github.com/weir/weir/internal/wire"

// Envelope is an API's own shape for the body of a refusal.
type Envelope struct{}

// Render returns the body as JSON on one line.
func (e *Envelope) Render(r *wire.Refusal, docsURL string) []byte { return nil }
