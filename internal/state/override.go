package state

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"time"

	"github.com/weir/weir/internal/policy"
)

// The bounds on what is kept. Past MaxRecords the oldest record leaves; in SQL, the oldest of its kind.
const (
	MaxOverrides = 10_000 // of each class
	MaxRecords   = 10_000
	MaxText      = 1024 // bytes in any one text
)

// The errors that are the caller's doing. Any other says that Redis or the database failed.
var (
	ErrNotFound = errors.New("there is no such override")
	ErrTooMany  = errors.New("there is no room for this override")
	ErrSeveral  = errors.New("the subject has several overrides under this limit")
	ErrInvalid  = errors.New("cannot be stored")
	ErrNewer    = errors.New("a newer release of Weir wrote this override, and only such a release can change it")
)

// DatabaseError says that it was the database, and not Redis, that a call went to.
type DatabaseError struct{ Cause error }

func (e *DatabaseError) Error() string { return e.Cause.Error() }

func (e *DatabaseError) Unwrap() error { return e.Cause }

// Override gives one subject other numbers under one limit. A subject may have several there: see [Precedence].
type Override struct {
	Limit   string `json:"limit"`
	Subject string `json:"subject"` // such as tenant=acme
	policy.Numbers
	Reason  string    `json:"reason"`
	By      string    `json:"by,omitempty"`
	Created time.Time `json:"created"`
	Starts  time.Time `json:"starts,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

// ID names the override to operators. It comes from what the override says, so one that replaces it has another.
func (o *Override) ID() string {
	sum := sha256.Sum256(Encode(o))
	return hex.EncodeToString(sum[:6])
}

// Terms returns text such as "rate 5000/min, until 2030-01-31T09:00:00Z".
func (o *Override) Terms() string {
	terms := o.String()
	if !o.Starts.IsZero() {
		terms += ", from " + o.Starts.UTC().Format(time.RFC3339)
	}
	if !o.Expires.IsZero() {
		terms += ", until " + o.Expires.UTC().Format(time.RFC3339)
	}
	return terms
}

// InForce reports whether the override has started and has not expired.
func (o *Override) InForce(now time.Time) bool { return !now.Before(o.Starts) && !o.Expired(now) }

// Expired reports whether the override has ended for good.
func (o *Override) Expired(now time.Time) bool { return !o.Expires.IsZero() && !now.Before(o.Expires) }

// Overrides is every override at one moment. Nothing in it may be changed.
type Overrides struct {
	All []*Override // sorted by limit, then subject, then Precedence
}

// Contents is the overrides and the audit trail of a backend.
type Contents struct {
	Overrides map[string]*Override // by Record.Key
	Records   []Record             // the oldest first
}

// Encode returns the JSON of an override or a record that a Fleet has accepted.
func Encode[T Override | Record](value *T) []byte {
	data, _ := json.Marshal(value)
	return data
}
