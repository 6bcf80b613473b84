package tenants

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/xslices"
)

// Batch is rows of a file, which are stored together or not at all.
type Batch struct {
	Tenants []Change
	Keys    []ImportedKey
	// KeepTenants leaves alone a tenant that the record has.
	KeepTenants bool
	DryRun      bool
}

// ImportedKey is a row of a key file.
type ImportedKey struct {
	SHA256, Tenant, User, Plan string
	Attributes                 map[string]string
	Line                       int
}

// Imported counts what a batch did, or in a dry run would do.
type Imported struct {
	TenantsAdded   int `json:"tenants_added"`
	TenantsChanged int `json:"tenants_changed"`
	KeysAdded      int `json:"keys_added"`
	KeysKept       int `json:"keys_kept"` // the record had them, and they stay as they were, even if revoked
}

// AtLine puts the line of a file before what is wrong with it.
func AtLine(line int, err error) error {
	if wrong, ok := errors.AsType[*problem.Error](err); ok {
		return problem.New(wrong.Status, wrong.Code, "Line %d: %s", line, wrong.Detail)
	}
	return err
}

var errDryRun = errors.New("a dry run")

// Import stores a batch. Keys keep their hashes, and so their ids and counts.
func (s *Store) Import(ctx context.Context, p *policy.Policy, b Batch) (*Imported, error) {
	checker := newChecker(p)
	keys := make([]*keyRow, len(b.Keys))
	for i, imported := range b.Keys {
		var err error
		if keys[i], err = imported.row(checker, s.now()); err != nil {
			return nil, AtLine(imported.Line, err)
		}
	}
	for i := range b.Tenants {
		if err := b.Tenants[i].check(checker, s.now()); err != nil {
			return nil, AtLine(b.Tenants[i].Line, err)
		}
	}
	var done Imported
	err := s.db.Change(ctx, func(tx *database.Tx, revision int64) error {
		fresh, err := b.freshKeys(tx, keys)
		if err != nil {
			return err
		}
		done.KeysAdded = len(fresh)
		done.KeysKept = len(keys) - len(fresh)
		changed, err := b.changedTenants(tx, fresh, s.now(), &done)
		if err != nil {
			return err
		}
		if b.DryRun {
			return errDryRun
		}
		if err := writeTenants(tx, revision, changed...); err != nil {
			return err
		}
		if err := insertKeys(tx, revision, fresh...); err != nil || len(changed)+len(fresh) == 0 {
			return err
		}
		return s.note(tx, Changed{Action: "import", Detail: fmt.Sprintf(
			"tenants_added=%d tenants_changed=%d keys_added=%d", done.TenantsAdded, done.TenantsChanged, done.KeysAdded)})
	})
	if err != nil && !errors.Is(err, errDryRun) {
		return nil, err
	}
	return &done, nil
}

func (k *ImportedKey) row(checker *checker, now time.Time) (*keyRow, error) {
	digest, err := parseDigest([]byte(k.SHA256))
	if err != nil {
		return nil, wrongField("sha256", err)
	}
	if k.Tenant != "" {
		if err := checkTenant(k.Tenant); err != nil {
			return nil, err
		}
	}
	row := &keyRow{
		id: digest.ID(), sha256: strings.ToLower(k.SHA256), tenant: k.Tenant, user: k.User, created: now.Unix(), imported: 1,
	}
	if row.plan, err = checker.plan(k.Plan); err != nil {
		return nil, err
	}
	if row.attributes, err = checker.attributes(k.Attributes); err != nil {
		return nil, err
	}
	row.attributes.dropEmpty()
	return row, cmp.Or(checkText("user", k.User, maxName), row.attributes.checkCount())
}

// freshKeys returns the keys that the record lacks. It refuses one that the record has for another owner.
func (b *Batch) freshKeys(tx *database.Tx, keys []*keyRow) (fresh []*keyRow, err error) {
	stored := map[string]*keyRow{}
	ids := xslices.Map(keys, func(k *keyRow) any { return k.id })
	err = eachAmong(tx, `SELECT id, sha256, tenant, user_name FROM weir_keys WHERE id IN`, ids,
		func(rows *database.Rows) error {
			k := new(keyRow)
			err := rows.Scan(&k.id, &k.sha256, &k.tenant, &k.user)
			stored[k.id] = k
			return err
		})
	if err != nil {
		return nil, err
	}
	for i, k := range keys {
		before := stored[k.id]
		if before == nil {
			stored[k.id] = k
			fresh = append(fresh, k)
		} else if before.sha256 != k.sha256 || before.tenant != k.tenant || before.user != k.user {
			return nil, AtLine(b.Keys[i].Line, problem.New(http.StatusConflict, "key_exists",
				"The record has a key with the id %s, for the tenant %q and the user %q.", k.id, before.tenant, before.user))
		}
	}
	return fresh, nil
}

// changedTenants returns the rows to write. It takes from each key the values that its tenant has too,
// so that they do not come back when they are removed from the tenant.
func (b *Batch) changedTenants(tx *database.Tx, keys []*keyRow, now time.Time, done *Imported) ([]*tenantRow, error) {
	hasKeys := map[string]bool{}
	for _, k := range keys {
		hasKeys[k.tenant] = true
	}
	delete(hasKeys, "")
	changes := slices.Clone(b.Tenants)
	if b.KeepTenants { // one that was deleted must not return with a file's revoked keys
		changes = slices.DeleteFunc(changes, func(c Change) bool { return !hasKeys[c.Tenant] })
	}
	for name := range hasKeys {
		changes = append(changes, Change{Tenant: name})
	}
	stored, err := readTenants(tx, xslices.Map(changes, func(c Change) any { return c.Tenant }))
	if err != nil {
		return nil, err
	}
	changed := map[string]*tenantRow{}
	for _, c := range changes {
		before := stored[c.Tenant]
		if before != nil && before.deleted == 0 && b.KeepTenants {
			continue
		}
		after, err := c.applyTo(before, now)
		if err != nil {
			return nil, AtLine(c.Line, err)
		}
		switch {
		case before == nil:
			done.TenantsAdded++
		case reflect.DeepEqual(after, before):
			continue
		case changed[c.Tenant] == nil:
			done.TenantsChanged++
		}
		stored[c.Tenant] = after
		changed[c.Tenant] = after
	}
	for _, k := range keys {
		if t := stored[k.tenant]; t != nil {
			if k.plan == t.plan {
				k.plan = ""
			}
			maps.DeleteFunc(k.attributes, func(name, value string) bool { return t.attributes[name] == value })
		}
	}
	return slices.Collect(maps.Values(changed)), nil
}
