package admin

import (
	"testing"

	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/testkit/dbtest"
)

func (r *tenantRig) execute(statement string) {
	r.t.Helper()
	r.must(r.record.DB.Write(r.t.Context(), func(tx *database.Tx) error {
		_, err := tx.Exec(statement)
		return err
	}))
}

func TestAChangeCommitsWithItsAuditRecord(t *testing.T) {
	dbtest.Both(t, func(t *testing.T, c database.Config) {
		r := newTenantRig(t, record.Config{URL: c.URL, Dir: c.Dir})
		r.want(`PUT /v1/tenants/acme {"plan": "gold"}`, 200, "gold")
		key := "/v1/keys/" + r.addKey("acme").ID
		const amount = ` {"id": "a", "limit": "monthly", "subject": "tenant=acme", "amount": 5}`
		r.execute(`ALTER TABLE weir_audit RENAME TO away`)
		for _, call := range []string{
			`PUT /v1/tenants/acme {"plan": "free"}`, "DELETE /v1/tenants/acme", "POST /v1/tenants/acme/keys {}",
			`POST /v1/tenants/acme/payments {"id": "a", "amount": 5}`, `POST /v1/imports {"tenants": [{"tenant": "b"}]}`,
			"PATCH " + key + ` {"disabled": true}`, "POST " + key + "/rotate {}", "DELETE " + key,
			"POST /v1/credits" + amount, "POST /v1/charges" + amount,
		} {
			r.want(call, 503, "weir_audit")
		}
		r.execute(`ALTER TABLE away RENAME TO weir_audit`)
		r.want("GET /v1/tenants", 200, `^{"tenants":\[{"tenant":"acme","plan":"gold".*"spend":0}\]}`)
		r.want("GET /v1/keys", 200, `^{"keys":\[{[^{]*"state":"active"}\]}`)
		r.want("POST /v1/charges"+amount, 200, `"repeated":false`)
		r.want("GET /v1/audit", 200, `^{"records":\[{[^{]*"charge"[^{]*{[^{]*"key.add"[^{]*{[^{]*"tenant.set"[^{]*$`)
	})
}

func TestWritesOfTenantsLeaveTheHistoryOfOverrides(t *testing.T) {
	dbtest.Both(t, func(t *testing.T, c database.Config) {
		r := newTenantRig(t, record.Config{URL: c.URL, Dir: c.Dir})
		r.execute(`INSERT INTO weir_audit VALUES (1, '', 1, '{"action": "set", "limit": "api", "subject": "tenant=a"}');
			WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
			INSERT INTO weir_audit SELECT i + 1, 'tenant.set', i, '{"action": "tenant.set"}' FROM n`)
		r.want("PUT /v1/tenants/acme {}", 200, "acme")
		r.want("GET /v1/audit?limit=api", 200, `^{"records":\[{[^{]*"action":"set"[^{]*$`)
		var kept int
		r.must(r.record.DB.One(t.Context(), `SELECT COUNT(*) FROM weir_audit`, nil, &kept))
		if kept != 10_001 {
			t.Errorf("%d records are kept", kept)
		}
	})
}
