package enforce

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/weir/weir/internal/caller/keyfile"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/textfile"
	"github.com/weir/weir/internal/web/request"
)

const (
	// Standard Webhooks sets the length of a secret.
	minSecretBytes = 24
	maxSecretBytes = 64

	maxSecrets    = 8
	maxSecretFile = 16 << 10
	makeSecret    = `make one with: echo "whsec_$(openssl rand -base64 32)"`
)

// Receiver is a webhook of the policy in force, with the secrets that its file held when that was loaded.
type Receiver struct {
	*policy.Webhook
	Secrets [][]byte // at least one, and more while one replaces another
}

// Receivers returns where events are sent.
func (e *Enforcer) Receivers() []Receiver { return e.current.Load().receivers }

// WebhookStats is how delivery is going. The record's sender writes it, and metrics read it.
type WebhookStats struct {
	Accepted, Refused atomic.Int64 // this instance's attempts

	// These count the fleet's deliveries to the policy's receivers, as of a few seconds ago.
	Waiting  atomic.Int64 // for a first attempt
	Retrying atomic.Int64
	Failed   atomic.Int64 // for good
}

// WebhookStats returns the live figures.
func (e *Enforcer) WebhookStats() *WebhookStats { return &e.webhooks }

// Tenant returns a tenant as the record or a key file has it, or nil if neither does.
func (e *Enforcer) Tenant(name string) *request.Caller {
	v := e.current.Load()
	if row := v.firstRows()[name]; row != nil {
		return v.directory.Apply(&row.Caller, v.policy)
	}
	if v.directory.Tenant(name) == nil {
		return nil
	}
	return v.directory.Apply(&request.Caller{Tenant: name}, v.policy)
}

// indexRows finds each tenant's first row in the key files, since all of their periods can close at once.
func (v *version) indexRows() map[string]*keyfile.Key {
	first := map[string]*keyfile.Key{}
	for row := range v.identifier.Rows() {
		earlier := first[row.Tenant]
		if row.Tenant != "" && (earlier == nil || row.Line < earlier.Line) {
			first[row.Tenant] = row
		}
	}
	return first
}

// loadReceivers lets the offline commands do without the secrets.
func (e *Enforcer) loadReceivers(p *policy.Policy) ([]Receiver, error) {
	if e.config.Offline || e.config.Explaining {
		return nil, nil
	}
	var receivers []Receiver
	var errs []error
	for _, w := range p.Webhooks {
		secrets, err := readSecrets(w.SecretFile)
		if err != nil {
			errs = append(errs, e.excuse(fmt.Errorf("%v: secret_file: %w", w.Source.Pos("secret_file"), err)))
		}
		receivers = append(receivers, Receiver{w, secrets})
	}
	return receivers, errors.Join(errs...)
}

// readSecrets reads one secret from each line. No error repeats one.
func readSecrets(path string) ([][]byte, error) {
	text, err := textfile.Read(path, maxSecretFile)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, makeSecret)
	}
	var secrets [][]byte
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		secret, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(line, "whsec_"))
		if err != nil || len(secret) < minSecretBytes || len(secret) > maxSecretBytes {
			return nil, fmt.Errorf("%s:%d: a secret is whsec_ and then %d to %d bytes in base64; %s",
				path, i+1, minSecretBytes, maxSecretBytes, makeSecret)
		}
		secrets = append(secrets, secret)
	}
	if len(secrets) == 0 || len(secrets) > maxSecrets {
		return nil, fmt.Errorf("%s has %d secrets, and needs 1 to %d; %s", path, len(secrets), maxSecrets, makeSecret)
	}
	return secrets, nil
}
