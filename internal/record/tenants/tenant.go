package tenants

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/base64"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/xslices"
)

// Tenant is a tenant as the admin API shows it.
type Tenant struct {
	Name        string            `json:"tenant"`
	Plan        string            `json:"plan,omitempty"`
	CurrentPlan string            `json:"current_plan,omitempty"` // Plan, or the one that it has risen to
	Attributes  map[string]string `json:"attributes"`
	BillingDay  any               `json:"billing_day,omitempty"` // a number, or a date
	Timezone    string            `json:"timezone,omitempty"`
	Created     time.Time         `json:"created"`
	Spend       policy.Spend      `json:"spend"`
}

// Change creates a tenant, or alters one. What it leaves out stays as it is.
type Change struct {
	Tenant     string
	Plan       *string
	Attributes map[string]string // with billing_day and timezone; an empty value removes one
	Replace    bool              // the tenant's other attributes are removed, but for those two
	Restore    bool              // the name may be that of a deleted tenant
	Created    time.Time
	Spend      *policy.Spend
	Line       int // of an import's file
}

// tenantRow is a row of weir_tenants.
type tenantRow struct {
	name, plan string
	attributes attributes
	created    int64
	spend      policy.Spend
	deleted    int64 // only readTenants returns such a row
}

const selectTenants = `SELECT name, plan, attributes, created, spend FROM weir_tenants WHERE deleted = 0 AND `

func (t *tenantRow) columns() []any {
	return []any{&t.name, &t.plan, &t.attributes, &t.created, &t.spend}
}

func (s *Store) show(t *tenantRow, p *policy.Policy) *Tenant {
	shown := &Tenant{
		Name: t.name, Plan: t.plan, Attributes: maps.Clone(t.attributes), Timezone: t.attributes[timezone],
		Created: time.Unix(t.created, 0).UTC(), Spend: t.spend,
	}
	shown.CurrentPlan = p.Rise(t.plan, t.spend, s.now().Sub(shown.Created))
	if day, err := strconv.Atoi(t.attributes[billingDay]); err == nil {
		shown.BillingDay = day
	} else if date := t.attributes[billingDay]; date != "" {
		shown.BillingDay = date
	}
	delete(shown.Attributes, billingDay)
	delete(shown.Attributes, timezone)
	return shown
}

// noTenant turns the lack of a row into the error for the caller.
func noTenant(name string, err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return problem.New(http.StatusNotFound, "unknown_tenant", "The record has no tenant %q.", name)
	}
	return err
}

func readTenant(tx *database.Tx, name string) (*tenantRow, error) {
	t := new(tenantRow)
	return t, noTenant(name, tx.One(selectTenants+`name = $1`, []any{name}, t.columns()...))
}

// Get returns one tenant.
func (s *Store) Get(ctx context.Context, p *policy.Policy, name string) (*Tenant, error) {
	if err := checkTenant(name); err != nil {
		return nil, err
	}
	var t tenantRow
	if err := s.db.One(ctx, selectTenants+`name = $1`, []any{name}, t.columns()...); err != nil {
		return nil, noTenant(name, err)
	}
	return s.show(&t, p), nil
}

// Page picks a part of a list.
type Page struct {
	Cursor string // from the page before
	Count  int
}

// cut takes a list that was read with one item too many, and returns the page and the cursor of the next.
func cut[T any](items []T, page Page, cursorOf func(T) string) ([]T, string) {
	if len(items) <= page.Count {
		return items, ""
	}
	return items[:page.Count], base64.RawURLEncoding.EncodeToString([]byte(cursorOf(items[page.Count-1])))
}

func (p Page) after() (string, error) {
	after, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil || database.Text(string(after)) != string(after) {
		return "", wrongField("cursor", errors.New("it is not from an earlier answer"))
	}
	return string(after), nil
}

// likeEscaper makes text stand for itself in a LIKE pattern.
var likeEscaper = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")

// List returns the tenants whose names contain search, in the order of their names, and the cursor of the next page
// if there is one.
func (s *Store) List(ctx context.Context, p *policy.Policy, search string, page Page) ([]*Tenant, string, error) {
	after, err := page.after()
	if err != nil {
		return nil, "", err
	}
	listed := []*Tenant{}
	query := selectTenants + `name > $1 AND LOWER(name) LIKE LOWER($3) ESCAPE '!' ORDER BY name LIMIT $2`
	err = s.db.Each(ctx, query, []any{after, page.Count + 1, "%" + likeEscaper.Replace(database.Text(search)) + "%"},
		func(rows *database.Rows) error {
			var t tenantRow
			err := rows.Scan(t.columns()...)
			listed = append(listed, s.show(&t, p))
			return err
		})
	listed, next := cut(listed, page, func(t *Tenant) string { return t.Name })
	return listed, next, err
}

// Set makes a change, and returns the tenant as it then is.
func (s *Store) Set(ctx context.Context, p *policy.Policy, c Change) (*Tenant, error) {
	if err := c.check(newChecker(p), s.now()); err != nil {
		return nil, err
	}
	var t *tenantRow
	err := s.db.Change(ctx, func(tx *database.Tx, revision int64) error {
		stored, err := readTenants(tx, []any{c.Tenant})
		if err != nil {
			return err
		}
		if t, err = c.applyTo(stored[c.Tenant], s.now()); err != nil {
			return err
		}
		if err := writeTenants(tx, revision, t); err != nil {
			return err
		}
		return s.note(tx, Changed{Action: "tenant.set", Tenant: t.name})
	})
	if err != nil {
		return nil, err
	}
	return s.show(t, p), nil
}

// check also puts the values in the form in which they are stored.
func (c *Change) check(checker *checker, now time.Time) error {
	err := checkTenant(c.Tenant)
	if err != nil {
		return err
	}
	if c.Created.After(now.Add(24 * time.Hour)) { // a date may be today's in a zone that is ahead
		return wrongField("created", errors.New("it is in the future"))
	}
	if c.Plan != nil {
		plan, err := checker.plan(*c.Plan)
		if err != nil {
			return err
		}
		c.Plan = &plan
	}
	c.Attributes, err = checker.attributes(c.Attributes)
	return err
}

// applyTo returns a changed copy of a row, which is nil for a tenant that is new.
func (c *Change) applyTo(before *tenantRow, now time.Time) (*tenantRow, error) {
	t := &tenantRow{name: c.Tenant, attributes: attributes{}, created: now.Unix()}
	if before != nil && before.deleted != 0 && !c.Restore {
		return nil, problem.New(http.StatusConflict, "tenant_deleted",
			"The tenant %q was deleted, and its usage, grants and overrides stay with its name. Give a new customer "+
				`another name. To bring this one back, use weir tenants set --restore, or "restore": true.`, c.Tenant)
	}
	if before != nil {
		*t = *before
		t.deleted = 0
		t.attributes = maps.Clone(before.attributes)
	}
	if c.Plan != nil {
		t.plan = *c.Plan
	}
	if c.Spend != nil {
		t.spend = *c.Spend
	}
	if !c.Created.IsZero() {
		t.created = c.Created.Unix()
	}
	if c.Replace {
		maps.DeleteFunc(t.attributes, func(name, _ string) bool { return name != billingDay && name != timezone })
	}
	maps.Copy(t.attributes, c.Attributes)
	t.attributes.dropEmpty()
	return t, t.attributes.checkCount()
}

// eachAmong runs a query that ends in IN, for a few of the values at a time.
func eachAmong(tx *database.Tx, query string, values []any, row func(*database.Rows) error) error {
	for chunk := range slices.Chunk(values, 100) {
		marks := make([]string, len(chunk))
		for i := range marks {
			marks[i] = "$" + strconv.Itoa(i+1)
		}
		if err := tx.Each(query+" ("+strings.Join(marks, ",")+")", chunk, row); err != nil {
			return err
		}
	}
	return nil
}

// readTenants returns the deleted ones too.
func readTenants(tx *database.Tx, names []any) (map[string]*tenantRow, error) {
	stored := map[string]*tenantRow{}
	const query = `SELECT name, plan, attributes, created, spend, deleted FROM weir_tenants WHERE name IN`
	return stored, eachAmong(tx, query, names, func(rows *database.Rows) error {
		t := new(tenantRow)
		err := rows.Scan(append(t.columns(), &t.deleted)...)
		stored[t.name] = t
		return err
	})
}

func writeTenants(tx *database.Tx, revision int64, tenants ...*tenantRow) error {
	rows := xslices.Map(tenants, func(t *tenantRow) []any {
		return []any{t.name, t.plan, t.attributes.encode(), t.created, int64(t.spend), 0, revision}
	})
	return tx.Insert(`INSERT INTO weir_tenants (name, plan, attributes, created, spend, deleted, revision) VALUES ROWS
		ON CONFLICT (name) DO UPDATE SET plan = excluded.plan, attributes = excluded.attributes,
			created = excluded.created, spend = excluded.spend, deleted = 0, revision = excluded.revision`, rows, nil)
}

// Delete removes a tenant and revokes its keys. It reports false if that had been done before.
func (s *Store) Delete(ctx context.Context, name string) (deleted bool, err error) {
	if err := checkTenant(name); err != nil {
		return false, err
	}
	err = s.db.Change(ctx, func(tx *database.Tx, revision int64) error {
		var before int64
		err := tx.One(`SELECT deleted FROM weir_tenants WHERE name = $1`, []any{name}, &before)
		if err != nil || before != 0 {
			return noTenant(name, err)
		}
		deleted = true
		now := s.now().Unix()
		_, err = tx.Exec(`UPDATE weir_tenants SET deleted = $1, attributes = '{}', revision = $2 WHERE name = $3`,
			now, revision, name)
		if err != nil {
			return err
		}
		_, err = tx.Exec(`UPDATE weir_keys SET revoked = $1, revision = $2 WHERE tenant = $3 AND revoked = 0`,
			now, revision, name)
		if err != nil {
			return err
		}
		return s.note(tx, Changed{Action: "tenant.delete", Tenant: name})
	})
	return deleted, err
}

// Pay adds to a tenant's spend, once for each id. It reports false for an id that it has had before.
func (s *Store) Pay(
	ctx context.Context, p *policy.Policy, name, id string, amount policy.Spend,
) (*Tenant, bool, error) {
	if err := cmp.Or(checkTenant(name), checkText("id", id, maxName)); err != nil {
		return nil, false, err
	}
	var t *tenantRow
	var added bool
	err := s.db.Change(ctx, func(tx *database.Tx, revision int64) (err error) {
		if t, err = readTenant(tx, name); err != nil {
			return err
		}
		var before policy.Spend
		err = tx.One(`SELECT amount FROM weir_payments WHERE tenant = $1 AND id = $2`, []any{name, id}, &before)
		if err == nil && before != amount {
			return problem.New(http.StatusConflict, "id_in_use", "The payment %q was added with the amount %v.", id, before)
		}
		if !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		t.spend += amount
		if max(t.spend, -t.spend) > policy.MaxSpend {
			return wrongField("amount", errors.New("the tenant's spend would pass 10^12"))
		}
		added = true
		_, err = tx.Exec(`INSERT INTO weir_payments (tenant, id, amount, added) VALUES ($1, $2, $3, $4)`,
			name, id, int64(amount), s.now().Unix())
		if err != nil {
			return err
		}
		if err := writeTenants(tx, revision, t); err != nil {
			return err
		}
		return s.note(tx, Changed{Action: "tenant.pay", Tenant: name})
	})
	if err != nil {
		return nil, false, err
	}
	return s.show(t, p), added, nil
}
