package dashboard

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/request"
)

func TestWhoMaySeeWhat(t *testing.T) {
	const state = "/dashboard/state"
	for _, c := range []struct {
		token, path, header, value string
		status                     int
	}{
		{"", state, "", "", http.StatusOK},
		{"", state, "Sec-Fetch-Site", "cross-site", http.StatusForbidden},
		{"secret", state, "", "", http.StatusUnauthorized},
		{"secret", state, "X-Weir-Token", "secret", http.StatusOK},
		{"secret", "/v1/fleet", "", "", http.StatusUnauthorized},
		{"secret", "/", "", "", http.StatusOK},
		{"secret", "/dashboard/main.js", "", "", http.StatusOK},
		{"", "/v1/fleet?seconds=301", "", "", http.StatusBadRequest},
		{"", "/v1/fleet?seconds=-1", "", "", http.StatusBadRequest},
		{"", "/dashboard/nothing.js", "", "", http.StatusNotFound},
		{"", "/nothing", "", "", http.StatusNotFound},
	} {
		r := newRig(t, testPolicy, c.token)
		request, err := http.NewRequest(http.MethodGet, r.server.URL+c.path, nil)
		r.must(err)
		if c.header != "" {
			request.Header.Set(c.header, c.value)
		}
		response, err := r.server.Client().Do(request)
		r.must(err)
		r.must(response.Body.Close())
		if response.StatusCode != c.status || response.Header.Get("Content-Security-Policy") != contentPolicy {
			t.Errorf("%+v: %s, %v", c, response.Status, response.Header)
		}
	}
}

func TestStateHasTheQueue(t *testing.T) {
	r := newRig(t, "limits: {api: {rate: 100/day}}\ncapacity: {max_in_flight: 2, max_wait: 1ms}", "")
	for range 3 { // none of them finishes
		req, _ := request.FromHTTP(httptest.NewRequest(http.MethodGet, "/", nil))
		if err := r.enforcer.Admit(t.Context(), &req, new(enforce.Admission)); err != nil {
			t.Fatal(err)
		}
	}
	if got := r.board.state(time.Now()).Queue; *got != (queueState{Limit: 2, InFlight: 2}) {
		t.Errorf("the queue is %+v", got)
	}
}
