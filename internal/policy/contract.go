package policy

import (
	"slices"
	"time"
)

// Contract is what a policy promises its callers, beyond the numbers. Only the docs, lint and diff read it.
type Contract struct {
	OverrideHow      string
	OverrideLeadTime time.Duration // 0 if not set
	Notice           time.Duration // before a limit is tightened; 0 if not set
	SLA              *bool         // nil if not set
	Abuse            string
}

var parsePeriod = durationUpTo(10*year, "10 years")

var (
	overridesKeys = keys[Contract]{
		{"how", func(r *reader, c *Contract, e entry) { c.OverrideHow = scalar(r, e, parseFilled) }},
		{"lead_time", func(r *reader, c *Contract, e entry) { c.OverrideLeadTime = scalar(r, e, parsePeriod) }},
	}
	changesKeys = keys[Contract]{
		{"notice", func(r *reader, c *Contract, e entry) { c.Notice = scalar(r, e, parsePeriod) }},
	}
	contractTermsKeys = keys[Contract]{
		{"sla", func(r *reader, c *Contract, e entry) { c.SLA = new(scalar(r, e, parseBool)) }},
		{"abuse", func(r *reader, c *Contract, e entry) { c.Abuse = scalar(r, e, parseFilled) }},
	}
)

var (
	scopes       = choices[string]{"global", "region"}
	publications = choices[string]{"numbers", "process"}
)

// LintRules are the rules of weir lint, which a policy can waive.
var LintRules = []string{
	"no-burst-headroom", "shared-bucket", "ietf-only-headers", "algorithm-mismatch", "caller-chosen-key",
	"auth-fails-open", "login-suffix", "inverted-plans", "unreachable-limit", "short-notice", "no-override-path",
	"sla-unstated", "unsent-notice", "plain-webhook", "no-fallback", "anonymous-overage", "unreadable-attribute",
	"global-concurrency", "unexpanded-variable",
}

// The rules of weir diff, which a policy can waive too.
const (
	UnannouncedTightening = "unannounced-tightening"
	ResetSemanticsChanged = "reset-semantics-changed"
	CountsLostInRename    = "counts-lost-in-rename"
)

var waivable = slices.Concat[choices[string]](LintRules,
	choices[string]{UnannouncedTightening, ResetSemanticsChanged, CountsLostInRename})

// Waiver silences one rule.
type Waiver struct {
	Rule   string
	Limit  *Limit // nil for the whole policy
	Reason string

	policy *Policy
}

var lintKeys = keys[Policy]{
	{"waive", func(r *reader, p *Policy, e entry) {
		p.Waivers = mappings(r, e, "a waiver", func(r *reader, e entry) Waiver {
			w := Waiver{policy: p}
			waiverKeys.read(r, &w, e).require(r, e, "rule", "reason")
			return w
		})
	}},
}

var waiverKeys = keys[Waiver]{
	{"rule", func(r *reader, w *Waiver, e entry) { w.Rule = scalar(r, e, waivable.parse) }},
	{"limit", func(r *reader, w *Waiver, e entry) {
		if len(w.policy.Limits) > 0 && len(r.errs) < maxSuggestions {
			w.Limit = scalar(r, e, w.policy.Limit)
		}
	}},
	{"reason", func(r *reader, w *Waiver, e entry) { w.Reason = scalar(r, e, parseFilled) }},
}
