// Package statetest has the test that every state.Backend must pass, and helpers for the backends' own tests.
package statetest

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/testkit/testenv"
)

// Noon is when each Clock starts.
var Noon = time.Date(2026, time.March, 10, 12, 0, 0, 0, time.UTC)

// Clock stands at Noon until it is moved.
type Clock struct{ passed atomic.Int64 }

// Now returns the time.
func (c *Clock) Now() time.Time { return Noon.Add(time.Duration(c.passed.Load())) }

// Advance moves the clock.
func (c *Clock) Advance(d time.Duration) { c.passed.Add(int64(d)) }

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Open opens a fleet for the length of the test.
func Open(t *testing.T, c state.Config) *state.Fleet {
	t.Helper()
	c.Logger = slog.New(slog.DiscardHandler)
	f, err := state.Open(t.Context(), c)
	Must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

type idle struct{ state.Backend }

func (idle) Maintain(context.Context) {}

// OpenIdle is Open without the work of each second, so that the test decides when that happens.
func OpenIdle(t *testing.T, c state.Config) *state.Fleet {
	t.Helper()
	c.Backend = idle{c.Backend}
	return Open(t, c)
}

// Override returns an override of the limit "api".
func Override(subject, rate string) state.Override {
	return state.Override{Limit: "api", Subject: subject, Numbers: policy.Numbers{Rate: rate}, Reason: "launch"}
}

// Removal returns the record that removes such an override.
func Removal(subject string) state.Record {
	return state.Record{Limit: "api", Subject: subject, Reason: "over"}
}

// Listed returns each override's subject and rate.
func Listed(f *state.Fleet) string {
	var list []string
	for _, o := range f.Overrides().All {
		list = append(list, o.Subject+" "+o.Rate)
	}
	return strings.Join(list, ", ")
}

// WantListed checks what Listed returns for each fleet.
func WantListed(t *testing.T, want string, fleets ...*state.Fleet) {
	t.Helper()
	for i, f := range fleets {
		if got := Listed(f); got != want {
			t.Fatalf("instance %d has %q, want %q", i, got, want)
		}
	}
}

var sampleOverride = state.Override{
	Limit: "api", Subject: "tenant=acme", Numbers: policy.Numbers{Rate: "5000/min", Burst: "1000"},
	Reason: "launch", By: "ops", Created: Noon, Starts: Noon.Add(time.Hour), Expires: Noon.Add(48 * time.Hour),
}

// SampleFile returns a weir.db as an earlier release wrote it.
func SampleFile(t *testing.T) []byte {
	t.Helper()
	packed, err := os.ReadFile(filepath.Join(testenv.Root(t), "internal/state/boltstate/testdata/weir-v1.db.gz"))
	Must(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	Must(t, err)
	data, err := io.ReadAll(reader)
	Must(t, err)
	return data
}

// WantSample checks that f has just the override that the samples in testdata hold.
func WantSample(t *testing.T, f *state.Fleet) {
	t.Helper()
	if all := f.Overrides().All; len(all) != 1 || !reflect.DeepEqual(*all[0], sampleOverride) {
		t.Fatalf("the overrides are %+v", all)
	}
}

// Conform tests backends from newBackend. Fill gives an open one the overrides and
// state.MaxRecords records, faster than Write could.
func Conform[B state.Backend](
	t *testing.T, newBackend func(*testing.T) B, fill func(*testing.T, B, map[string]*state.Override),
) {
	run := func(name string, test func(*testing.T, *state.Fleet, *Clock)) {
		t.Run(name, func(t *testing.T) {
			c := new(Clock)
			test(t, OpenIdle(t, state.Config{Backend: newBackend(t), Clock: c.Now}), c)
		})
	}
	run("writes", setReplacesRemoveRemovesAndEachLeavesARecord)
	run("expiry", overrideIsInForceFromItsStartUntilItExpiresAndThenLeaves)
	run("stack", overridesWithOtherDatesStackAndEachLeavesByItself)
	run("secret", func(t *testing.T, f *state.Fleet, _ *Clock) {
		secret := f.Secrets()[0]
		Must(t, f.Sync(t.Context()))
		if len(secret) < 26 || f.Secrets()[0] != secret || !f.Agreed() {
			t.Errorf("the secret was %q, is %q, and Agreed is %v", secret, f.Secrets()[0], f.Agreed())
		}
	})
	t.Run("bounds", func(t *testing.T) {
		backend := newBackend(t)
		f := OpenIdle(t, state.Config{Backend: backend})
		overrides := map[string]*state.Override{}
		for i := range state.MaxOverrides {
			subject := fmt.Sprint(i)
			overrides["3:api:"+subject] = &state.Override{Limit: "api", Subject: subject}
		}
		fill(t, backend, overrides)
		if err := f.Set(t.Context(), Override("one more", "1/s")); !errors.Is(err, state.ErrTooMany) {
			t.Errorf("got %v, want ErrTooMany", err)
		}
		Must(t, f.Set(t.Context(), Override("0", "2/s")))
		Must(t, f.Set(t.Context(), Override("tenant=abuser", "0/s")))
		Must(t, f.Set(t.Context(), Override("ip=192.0.2.1", "0/s")))
		if records, err := backend.Audit(t.Context(), 2*state.MaxRecords); len(records) != state.MaxRecords {
			t.Errorf("%d records are kept (%v)", len(records), err)
		}
	})
}

func setReplacesRemoveRemovesAndEachLeavesARecord(t *testing.T, f *state.Fleet, _ *Clock) {
	ctx, odd := t.Context(), "tenant=a {b}:\x00\"é\n"
	Must(t, f.Set(ctx, Override("tenant=z", "1/s")))
	Must(t, f.Set(ctx, Override(odd, "2/s")))
	Must(t, f.Set(ctx, Override("tenant=z", "3/s")))
	WantListed(t, odd+" 2/s, tenant=z 3/s", f)
	Must(t, f.Remove(ctx, Removal(odd)))
	before := f.Overrides()
	if err := f.Remove(ctx, Removal(odd)); !errors.Is(err, state.ErrNotFound) {
		t.Errorf("removing twice: %v", err)
	}
	Must(t, f.Note(ctx, state.Record{Action: state.ActionReset, Subject: "tenant=z"}))
	Must(t, f.Sync(ctx))
	if WantListed(t, "tenant=z 3/s", f); f.Overrides() != before {
		t.Error("the overrides are new, though none changed")
	}
	records, err := f.Audit(ctx, 3)
	Must(t, err)
	if len(records) != 3 || records[0].Action != state.ActionReset || !records[0].Time.Equal(Noon) ||
		records[1].Subject != odd || records[1].Override.Rate != "2/s" || records[2].Override.Rate != "3/s" {
		t.Errorf("the trail is %+v", records)
	}
}

func overrideIsInForceFromItsStartUntilItExpiresAndThenLeaves(t *testing.T, f *state.Fleet, c *Clock) {
	o := Override("tenant=a", "1/s")
	o.Starts, o.Expires = Noon.Add(time.Minute), Noon.Add(time.Hour)
	if o.InForce(Noon) || !o.InForce(o.Starts) || o.InForce(o.Expires) {
		t.Error("it is in force at the wrong times")
	}
	Must(t, f.Set(t.Context(), o))
	WantListed(t, "tenant=a 1/s", f)
	c.Advance(time.Hour)
	if err := f.Remove(t.Context(), Removal("tenant=a")); !errors.Is(err, state.ErrNotFound) {
		t.Errorf("removing it once expired: %v", err)
	}
	WantListed(t, "", f)
}

// Temporary returns an override of the limit "api" that ends this long after Noon.
func Temporary(subject, rate string, lasts time.Duration) state.Override {
	o := Override(subject, rate)
	o.Expires = Noon.Add(lasts)
	return o
}

func overridesWithOtherDatesStackAndEachLeavesByItself(t *testing.T, f *state.Fleet, c *Clock) {
	ctx := t.Context()
	set := func(o state.Override, want string) {
		t.Helper()
		c.Advance(time.Second)
		Must(t, f.Set(ctx, o))
		WantListed(t, want, f)
	}
	set(Temporary("a", "5/s", time.Hour), "a 5/s")
	set(Override("a", "1/s"), "a 5/s, a 1/s")
	set(Override("a", "2/s"), "a 5/s, a 2/s")
	set(Temporary("a", "6/s", time.Hour), "a 6/s, a 2/s")   // the same dates
	set(Temporary("a", "6/s", 2*time.Hour), "a 6/s, a 2/s") // a renewal
	set(Temporary("a", "0/s", 3*time.Hour), "a 0/s, a 6/s, a 2/s")

	removal := Removal("a")
	if err := f.Remove(ctx, removal); !errors.Is(err, state.ErrSeveral) {
		t.Errorf("removing one of three without its id: %v", err)
	}
	removal.ID = f.Overrides().All[0].ID()
	Must(t, f.Remove(ctx, removal))
	if err := f.Remove(ctx, removal); !errors.Is(err, state.ErrNotFound) {
		t.Errorf("removing it twice: %v", err)
	}
	WantListed(t, "a 6/s, a 2/s", f)
	c.Advance(2 * time.Hour)
	Must(t, f.Remove(ctx, Removal("a")))
	WantListed(t, "", f)
}
