package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir/internal/count/algo"
)

// The types of event that a webhook can be sent.
const (
	QuotaThreshold   = "quota.threshold"
	QuotaExhausted   = "quota.exhausted"
	CreditsLow       = "credits.low"
	CreditsExhausted = "credits.exhausted"
	PeriodClosed     = "period.closed"
)

// EventTypes has them all.
var EventTypes = []string{QuotaThreshold, QuotaExhausted, CreditsLow, CreditsExhausted, PeriodClosed}

const (
	maxWebhooks = 16
	maxNotifyAt = 16
	maxPercent  = 10_000 // overage can take usage past 100%
)

// Webhook is a receiver of events. A policy holds only where its secret is.
type Webhook struct {
	URL        string // it may hold a password or a token, so show Redacted
	SecretFile string // resolved against the policy's folder
	Events     []string
	Source     Source
}

// Takes reports whether the receiver is sent events of a type.
func (w *Webhook) Takes(eventType string) bool { return slices.Contains(w.Events, eventType) }

// Redacted returns the URL without its user, password and query. Many services put a secret in the path,
// so where a variable gave any of that, it has a short hash in its place.
func (w *Webhook) Redacted() string {
	u, _ := url.Parse(w.URL) // it was checked when it was read
	path := u.EscapedPath()
	if written := w.Source.Written("url"); written != nil && !strings.Contains(written.Written, path) {
		sum := sha256.Sum256([]byte(w.URL))
		path = fmt.Sprintf("/...%x", sum[:2])
	}
	return u.Scheme + "://" + u.Host + path
}

var webhookKeys = keys[Webhook]{
	{"url", func(r *reader, w *Webhook, e entry) { w.URL = scalar(r, e, parseURL) }},
	{"secret_file", func(r *reader, w *Webhook, e entry) { w.SecretFile = scalar(r, e, r.parseSecretPath) }},
	{"events", func(r *reader, w *Webhook, e entry) { w.Events = filledList(r, e, choices[string](EventTypes).parse) }},
}

func readWebhooks(r *reader, p *Policy, e entry) {
	lines := map[string]int{}
	p.Webhooks = mappings(r, e, "a webhook", func(r *reader, e entry) *Webhook {
		w := &Webhook{Events: EventTypes, Source: Source{e}}
		webhookKeys.read(r, w, e).require(r, e, "url", "secret_file")
		if line := lines[w.URL]; line != 0 && w.URL != "" {
			r.errs.Add(w.Source.Pos("url"), "url: the webhook on line %d has it too; list all its events in one", line)
		}
		lines[w.URL] = e.Pos.Line
		return w
	})
	if len(p.Webhooks) > maxWebhooks {
		r.errs.Add(e.Pos, "webhooks has more than the limit of %d", maxWebhooks)
	}
}

// parseSecretPath keeps a secret that was written in place of its file out of every later message.
func (r *reader) parseSecretPath(text string) (string, error) {
	if strings.HasPrefix(text, "whsec_") && len(text) >= len("whsec_")+32 {
		return "", errors.New("this is the secret itself; put it in a file, and name that")
	}
	return r.parsePath(text)
}

// NoticeType returns the type of the events that the limit's notify_at asks for.
func (l *Limit) NoticeType() string {
	if l.IsCredits() {
		return CreditsLow
	}
	return QuotaThreshold
}

// readNotifyAt comes once the limit's own rule is known.
func readNotifyAt(r *reader, l *Limit, e entry) {
	if l.Own.Rule.Kind != algo.Quota {
		r.errs.Add(e.Pos, "notify_at goes with quota or credits, whose usage is recorded")
		return
	}
	parse := parsePercent
	if l.NoticeType() == CreditsLow {
		parse = l.parseBalance
	}
	l.NotifyAt = slices.Compact(slices.Sorted(slices.Values(filledList(r, e, parse))))
	if len(l.NotifyAt) > maxNotifyAt {
		r.errs.Add(e.Pos, "notify_at has more than the limit of %d values", maxNotifyAt)
	}
}

func parsePercent(text string) (int64, error) {
	number, isPercent := strings.CutSuffix(text, "%")
	percent, err := parseCount(number)
	if !isPercent || err != nil || percent < 1 || percent > maxPercent {
		return 0, fmt.Errorf("%s is not a share of the quota; write a whole percentage from 1%% to %d%%, such as 80%%",
			quote(text), maxPercent)
	}
	return percent, nil
}

func (l *Limit) parseBalance(text string) (int64, error) {
	if strings.HasSuffix(text, "%") {
		return 0, fmt.Errorf("a balance has no whole to take %s of; write the amount left, such as 500", quote(text))
	}
	return l.parseUpTo(text, algo.MaxMoney)
}
