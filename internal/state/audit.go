package state

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// Record is one entry of the audit trail.
type Record struct {
	Time     time.Time `json:"time"`
	Action   string    `json:"action"`
	Limit    string    `json:"limit,omitempty"`
	Subject  string    `json:"subject"`
	Reason   string    `json:"reason,omitempty"`
	By       string    `json:"by,omitempty"`
	Override *Override `json:"override,omitempty"` // what was set or removed
	Detail   string    `json:"detail,omitempty"`   // what was changed in the record

	ID  string `json:"-"` // of the override to remove; "" is the subject's only one
	Key string `json:"-"` // what the override is stored under; Resolve sets it
	// AcrossRegions tells Resolve that another region may be adding to the same stack, unseen.
	AcrossRegions bool `json:"-"`
}

// The actions of a Record.
const (
	ActionSet     = "set"
	ActionRemove  = "remove"
	ActionReset   = "reset"
	ActionUnblock = "unblock"
)

// UnreadableRecord is listed in place of a record that cannot be read.
var UnreadableRecord = Record{Action: "unreadable", Reason: "the record is damaged, or from a newer release of Weir"}

// FitText cuts text to what a Record can hold, and drops any bytes that are not UTF-8.
func FitText(text string) string { return strings.ToValidUTF8(text[:min(len(text), MaxText)], "") }

// ChangesOverride reports whether r sets or removes one.
func (r *Record) ChangesOverride() bool { return r.Action == ActionSet || r.Action == ActionRemove }

func (r *Record) check() error {
	texts := [][2]string{{"limit", r.Limit}, {"subject", r.Subject}, {"reason", r.Reason}, {"author", r.By}}
	if r.Override != nil {
		texts = append(texts, [2]string{"text of the numbers", r.Override.String()})
	}
	for _, text := range texts {
		if len(text[1]) > MaxText {
			return fmt.Errorf("the %s %w: it has %d bytes, and the most is %d", text[0], ErrInvalid, len(text[1]), MaxText)
		}
		if !utf8.ValidString(text[1]) {
			return fmt.Errorf("the %s %w: it is not UTF-8", text[0], ErrInvalid)
		}
	}
	if _, err := json.Marshal(r); err != nil { // as for a year past 9999
		return fmt.Errorf("the record %w: %w", ErrInvalid, err)
	}
	return nil
}
