package check

import (
	"strings"
	"testing"
)

func TestUnreadResponseJSONIsLoggedOnce(t *testing.T) {
	a := newAPI(t, "limits: {work: {unit: rows, rate: 900/h, cost: {estimate: 9, response_json: used}}}", "")
	for _, step := range []struct {
		outcome string
		logged  int
	}{
		{`"status":200,"cost":{"rows":5}`, 0},
		{`"status":200,"cost":{"work":5}`, 0},
		{`"status":500`, 0},
		{`"status":200`, 1},
		{`"status":200`, 1},
	} {
		receipt := a.post(200, "/v1/check", "{}").receipt()
		a.post(200, "/v1/settle", `{"receipt":"`+receipt+`",`+step.outcome+"}")
		if got := strings.Count(a.log.String(), "response_json"); got != step.logged {
			t.Fatalf("after %s the log is %q", step.outcome, a.log.String())
		}
	}
}
