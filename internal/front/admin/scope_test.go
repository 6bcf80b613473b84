package admin

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit/apitest"
	"github.com/weir/weir/internal/web/problem"
)

func TestEveryOperationNeedsItsScopeAndTheTrailNamesTheToken(t *testing.T) {
	const edge, desk, ops = "edge-0123456789ab", "desk-0123456789ab", "ops-0123456789abc"
	r := newRig(t, "")
	file := filepath.Join(t.TempDir(), "tokens")
	r.must(os.WriteFile(file, []byte("edge check "+edge+"\ndesk read "+desk+"\nops admin "+ops), 0o600))
	tokens, err := problem.OpenTokenFile(file, r.enforcer.Logger())
	r.must(err)
	r.api = New(r.enforcer, nil, problem.Guard{}.WithFile(tokens))
	for _, call := range apitest.Operations("admin") {
		if strings.HasPrefix(call, http.MethodGet) {
			r.want(call, 403, `scope \\"read\\"`, "X-Weir-Token", edge)
		} else {
			r.want(call, 403, `scope \\"admin\\"`, "X-Weir-Token", desk)
		}
	}
	r.want(set(`"unlimited": true, "by": "[desk] ann"`), 200, ``, "X-Weir-Token", ops)
	r.want("GET /v1/audit", 200, `"by":"\[ops\] \[desk\] ann"`, "X-Weir-Token", desk)
}
