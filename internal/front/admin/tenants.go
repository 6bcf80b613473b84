package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/record/tenants"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/state/sqlstate"
	"github.com/weir/weir/internal/web/problem"
)

// How many items a page of tenants or keys has.
const (
	defaultTenantPage = 100
	MaxTenantPage     = 1000
)

// TenantList answers GET /v1/tenants.
type TenantList struct {
	Tenants []*tenants.Tenant `json:"tenants"`
	Next    string            `json:"next,omitempty"` // the cursor of the next page
}

var tenantFields = []string{"plan", "attributes", "billing_day", "timezone", "created", "spend"}

// tenantPaths returns the endpoints of tenants and their keys.
func (a *api) tenantPaths() map[string]problem.Methods {
	change := slices.Concat(tenantFields, []string{"restore", "reason", "by"})
	return map[string]problem.Methods{
		"/v1/tenants": {http.MethodGet: endpoint(a.listTenants, "search", "cursor", "count")},
		"/v1/tenants/{tenant}": {
			http.MethodGet:    endpoint(a.getTenant),
			http.MethodPut:    endpoint(a.putTenant, change...),
			http.MethodPatch:  endpoint(a.patchTenant, change...),
			http.MethodDelete: endpoint(a.deleteTenant, "reason", "by"),
		},
		"/v1/tenants/{tenant}/payments": {http.MethodPost: endpoint(a.pay, "id", "amount", "reason", "by")},
		"/v1/tenants/{tenant}/keys": {
			http.MethodGet:  endpoint(a.listKeys, "user", "cursor", "count"),
			http.MethodPost: endpoint(a.addKey, "user", "name", "expires", "lasts", "request_id", "reason", "by"),
		},
		"/v1/keys": {http.MethodGet: endpoint(a.listKeys, "tenant", "user", "cursor", "count")},
		"/v1/keys/{id}": {
			http.MethodGet:    endpoint(a.getKey),
			http.MethodPatch:  endpoint(a.changeKey, "name", "disabled", "expires", "reason", "by"),
			http.MethodDelete: endpoint(a.revokeKey, "reason", "by"),
		},
		"/v1/keys/{id}/rotate": {http.MethodPost: endpoint(a.rotateKey, "overlap", "expires", "lasts", "reason", "by")},
		"/v1/imports":          {http.MethodPost: a.importBatch},
	}
}

// tenantError tells the caller's faults from the database's.
func tenantError(err error) *problem.Error {
	if wrong, ok := errors.AsType[*problem.Error](err); ok || err == nil {
		return wrong
	}
	return recordError(err)
}

// audited returns the store for a call's changes. Each commits with its audit record, which lists the named fields.
func (a *api) audited(in input, fields ...string) *tenants.Store {
	return a.record.Tenants.Noting(func(tx *database.Tx, c tenants.Changed) error {
		r := state.Record{
			Action: c.Action, Subject: enforce.Subject{Tenant: c.Tenant, Key: c.Key}.String(),
			Detail: cmp.Or(c.Detail, in.describe(fields...)), Reason: in["reason"], By: in["by"],
		}
		tx.OnCommit(func() {
			a.logger.Info("the record was changed",
				"action", r.Action, "subject", r.Subject, "detail", r.Detail, "reason", r.Reason, "by", r.By)
		})
		return sqlstate.Note(tx, a.enforcer.Fleet(), r)
	})
}

// describe lists those of the named fields that were given, for the audit trail.
func (in input) describe(names ...string) string {
	var parts []string
	for _, name := range names {
		if value, given := in[name]; given {
			parts = append(parts, name+"="+value)
		}
	}
	text := strings.Join(parts, " ")
	return state.FitText(text)
}

func (in input) tenantPage() (tenants.Page, *problem.Error) {
	count, err := strconv.Atoi(cmp.Or(in["count"], strconv.Itoa(defaultTenantPage)))
	if err != nil || count < 1 || count > MaxTenantPage {
		return tenants.Page{}, problem.Invalid(`The field "count" must be a whole number from 1 to %d.`, MaxTenantPage)
	}
	return tenants.Page{Cursor: in["cursor"], Count: count}, nil
}

func (a *api) listTenants(ctx context.Context, in input) (*TenantList, *problem.Error) {
	page, wrong := in.tenantPage()
	if wrong != nil {
		return nil, wrong
	}
	listed, next, err := a.record.Tenants.List(ctx, a.enforcer.Policy(), in["search"], page)
	return &TenantList{listed, next}, tenantError(err)
}

func (a *api) getTenant(ctx context.Context, in input) (*tenants.Tenant, *problem.Error) {
	tenant, err := a.record.Tenants.Get(ctx, a.enforcer.Policy(), in["tenant"])
	return tenant, tenantError(err)
}

func (a *api) putTenant(ctx context.Context, in input) (*tenants.Tenant, *problem.Error) {
	_, replace := in["attributes"]
	return a.setTenant(ctx, in, replace)
}

func (a *api) patchTenant(ctx context.Context, in input) (*tenants.Tenant, *problem.Error) {
	return a.setTenant(ctx, in, false)
}

func (a *api) setTenant(ctx context.Context, in input, replace bool) (*tenants.Tenant, *problem.Error) {
	change, wrong := in.tenantChange()
	if wrong != nil {
		return nil, wrong
	}
	change.Replace = replace
	if change.Restore, wrong = in.boolean("restore"); wrong != nil {
		return nil, wrong
	}
	store := a.audited(in, slices.Concat(tenantFields, []string{"restore"})...)
	tenant, err := store.Set(ctx, a.enforcer.Policy(), change)
	return tenant, tenantError(err)
}

func (in input) tenantChange() (tenants.Change, *problem.Error) {
	attributes, wrong := in.attributes()
	change := tenants.Change{Tenant: in["tenant"], Attributes: attributes}
	if wrong != nil {
		return change, wrong
	}
	if plan, given := in["plan"]; given {
		change.Plan = &plan
	}
	for _, name := range []string{"billing_day", "timezone"} {
		value, given := in[name]
		if _, twice := attributes[name]; given && twice {
			return change, problem.Invalid(`The field %q is in "attributes" too; give it once.`, name)
		} else if given {
			attributes[name] = value
		}
	}
	if _, given := in["spend"]; given {
		spend, wrong := in.spend("spend")
		if wrong != nil {
			return change, wrong
		}
		change.Spend = &spend
	}
	change.Created, wrong = in.created()
	return change, wrong
}

// attributes reads an object whose values are text, numbers or booleans. Null is read as empty.
func (in input) attributes() (map[string]string, *problem.Error) {
	var members problem.Object
	if json.Unmarshal([]byte(cmp.Or(in["attributes"], "null")), &members) != nil {
		return nil, problem.Invalid(`The field "attributes" must be an object, such as {"included": 5000}.`)
	}
	attributes := map[string]string{}
	for name, raw := range members {
		value, ok := scalarOf(raw)
		if !ok {
			return nil, problem.Invalid("The field %.80q must be a single value.", "attributes."+name)
		}
		attributes[name] = value
	}
	return attributes, nil
}

func (in input) spend(name string) (policy.Spend, *problem.Error) {
	spend, err := policy.ParseSpend(in[name])
	if err != nil {
		return 0, problem.Invalid("The field %q is wrong: %v.", name, err)
	}
	return spend, nil
}

// created also takes a date, or a time in UTC as databases export it.
func (in input) created() (time.Time, *problem.Error) {
	for _, layout := range []string{time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02 15:04:05Z07"} {
		if t, err := time.Parse(layout, in["created"]); err == nil && t.Year() >= 1970 {
			return t, nil
		}
	}
	return in.time("created")
}

func (a *api) deleteTenant(ctx context.Context, in input) (*struct{}, *problem.Error) {
	_, err := a.audited(in).Delete(ctx, in["tenant"])
	return nil, tenantError(err)
}

func (a *api) pay(ctx context.Context, in input) (*tenants.Tenant, *problem.Error) {
	amount, wrong := in.spend("amount")
	if wrong := cmp.Or(in.require("id", "amount"), wrong); wrong != nil {
		return nil, wrong
	}
	tenant, _, err := a.audited(in, "id", "amount").Pay(ctx, a.enforcer.Policy(), in["tenant"], in["id"], amount)
	return tenant, tenantError(err)
}
