package tenants

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/caller/keyfile"
	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/testkit/dbtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// One store writes. Another follows the changes, and a third reads everything afresh, as at a start.
func TestEveryCopyAgrees(t *testing.T) {
	dbtest.Both(t, func(t *testing.T, c database.Config) {
		ctx := t.Context()
		p, err := policy.Parse("policy", []byte("plans: [free, pro]\nlimits: {api: {rate: 5/s}}"))
		must(t, err)
		var seconds atomic.Int64
		clock := func() time.Time { return time.Unix(1_900_000_000+seconds.Load(), 0) }
		db := dbtest.Open(t, c)
		other := db
		if db.Shared() {
			other = dbtest.Open(t, c)
		}
		s := Open(db, clock)
		follower := Open(other, clock)
		want := func(secret, want string) {
			t.Helper()
			fresh := Open(other, clock)
			must(t, other.Sync(ctx))
			for i, store := range []*Store{s, follower, fresh} {
				got := ""
				if caller := store.directory.Verify(secret); caller != nil {
					caller = store.directory.Apply(caller, p)
					got = fmt.Sprint(caller.Tenant, " ", caller.User, " ", caller.Plan, " ", caller.Attrs)
				}
				if got != want {
					t.Errorf("copy %d has %q, want %q", i, got, want)
				}
			}
		}

		_, err = s.Set(ctx, p, Change{Tenant: "a/é", Plan: new("Free"), Attributes: map[string]string{billingDay: "15.0"}})
		must(t, err)
		key, err := s.AddKey(ctx, NewKey{Tenant: "a/é", User: "al", Expires: clock().Add(time.Hour)})
		must(t, err)
		want(key.Secret, "a/é al free [{billing_day 15}]")
		want(key.Secret+"x", "")
		_, err = s.Set(ctx, p, Change{Tenant: "a/é", Plan: new("pro"), Attributes: map[string]string{billingDay: ""}})
		must(t, err)
		const active = "a/é al pro []"
		want(key.Secret, active)

		_, err = s.ChangeKey(ctx, key.ID, KeyChange{Disabled: new(true)})
		must(t, err)
		want(key.Secret, "")
		_, err = s.ChangeKey(ctx, key.ID, KeyChange{Disabled: new(false)})
		must(t, err)

		next, _, err := s.RotateKey(ctx, key.ID, time.Minute, time.Time{})
		must(t, err)
		seconds.Store(59)
		want(key.Secret, active)
		seconds.Store(60)
		want(key.Secret, "")
		want(next.Secret, active)
		seconds.Store(3600)
		want(next.Secret, "") // it lasted as long as the first was meant to
		_, err = s.ChangeKey(ctx, next.ID, KeyChange{Expires: new(time.Time{})})
		must(t, err)
		want(next.Secret, active)
		_, _, err = s.RevokeKey(ctx, next.ID)
		must(t, err)
		want(next.Secret, "")

		last, err := s.AddKey(ctx, NewKey{Tenant: "a/é", RequestID: "r"})
		must(t, err)
		listed, _, err := s.ListKeys(ctx, "a/é", "al", Page{Count: 5})
		if err != nil || len(listed) != 1 || listed[0].State != Expired {
			t.Errorf("al's keys are %+v, %v; want the expired one", listed, err)
		}
		for range 2 {
			paid, _, err := s.Pay(ctx, p, "a/é", "in_1", 5)
			if err != nil || paid.Spend != 5 {
				t.Errorf("after a payment the tenant is %+v, %v", paid, err)
			}
		}
		_, err = s.Delete(ctx, "a/é")
		must(t, err)
		_, bySet := s.Set(ctx, p, Change{Tenant: "a/é"})
		_, byRow := s.Import(ctx, p, Batch{Tenants: []Change{{Tenant: "a/é"}}})
		_, byKey := s.Import(ctx, p, Batch{KeepTenants: true, Keys: []ImportedKey{
			{SHA256: fmt.Sprintf("%x", keyfile.Hash("new")), Tenant: "a/é"},
		}})
		for _, err := range []error{bySet, byRow, byKey} {
			if !strings.Contains(fmt.Sprint(err), "was deleted") {
				t.Errorf("a deleted tenant's name was used again, with %v", err)
			}
		}
		if back, err := s.Set(ctx, p, Change{Tenant: "a/é", Restore: true}); err != nil || back.Spend != 5 {
			t.Errorf("the restored tenant is %+v, %v", back, err)
		}
		done, err := s.Import(ctx, p, Batch{Tenants: []Change{{Tenant: "a/é"}}, Keys: []ImportedKey{
			{SHA256: fmt.Sprintf("%x", keyfile.Hash("old")), Tenant: "b", Plan: "pro", Attributes: map[string]string{"x": "1"}},
		}})
		if err != nil || *done != (Imported{TenantsAdded: 1, KeysAdded: 1}) {
			t.Errorf("the import gave %+v, %v", done, err)
		}
		want(last.Secret, "") // it does not return with its tenant
		want("old", "b  pro [{x 1}]")
	})
}
