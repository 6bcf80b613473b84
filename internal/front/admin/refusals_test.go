package admin

import (
	"net/http"
	"testing"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/request"
)

func TestRefusalsAreFound(t *testing.T) {
	r := withLedger(t)
	r.want("GET /v1/refusals", 200, `"refusals":\[\]`)
	var last enforce.Admission
	for range 40 { // more than are sampled
		req := &request.Request{Method: http.MethodGet, Path: "/", Caller: &request.Caller{Tenant: "acme", User: "ann"}}
		if err := r.enforcer.Admit(t.Context(), req, &last); err != nil {
			t.Fatal(err)
		}
	}
	r.want("GET /v1/refusals?subject=tenant=acme&count=1", 200, `"code":"rate_limit_exceeded".*"refused":35`)
	r.want("GET /v1/refusals?request_id="+last.RequestID(), 200, `"not_sampled":true.*"neighbours"`)
}
