package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit/dbtest"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

func TestDatabaseNeedsAStoreAndItsPasswordIsNeverLogged(t *testing.T) {
	t.Parallel()
	url := strings.Replace(dbtest.StartPostgres(t).URL(), "weir@", "stranger:hunter2@", 1)
	for want, more := range map[string][]string{
		"--database needs --store":  nil,
		`"stranger" does not exist`: {"--store", redistest.Start(t).URL()},
	} {
		process := start(t, append([]string{"serve", "--limit", "1/s", "--database", url}, more...)...)
		await(t, process, want)
		if code := process.Wait(); code != 2 || strings.Contains(process.Output(), "hunter2") {
			t.Errorf("%s: exit code %d", want, code)
		}
	}
}

func TestFleetOutlastsAnOutageOfItsDatabase(t *testing.T) {
	t.Parallel()
	postgres := dbtest.StartPostgres(t)
	api := httptest.NewServer(http.HandlerFunc(hello))
	defer api.Close()
	args := []string{
		"--limit", "100/min", "--upstream", api.URL, "--store", redistest.Start(t).URL(), "--store-timeout", "30s",
		"--database", strings.Replace(postgres.URL(), "weir@", "weir:hunter2@", 1),
	}
	says := func(url string, status int, text string) {
		t.Helper()
		testenv.Eventually(t, url+" says "+text, func() bool {
			answer := get(t, url)
			return answer.status == status && strings.Contains(answer.body, text)
		})
	}
	block := func(i instance) answer {
		return send(t, http.MethodPost, i.admin+"/v1/overrides",
			`{"limit": "default", "subject": "ip=127.0.0.1", "rate": "0/min", "reason": "abuse", "force": true}`, nil)
	}
	a, b := serve(t, args...), serve(t, args...)
	says(a.admin+"/readyz", http.StatusOK, `"database":"available"`)
	if answer := block(a); answer.status != http.StatusOK {
		t.Fatalf("got %d %s", answer.status, answer.body)
	}
	says(b.admin+"/metrics", http.StatusOK, `weir_overrides{limit="default"} 1`)
	blocked := get(t, b.url).status

	postgres.Stop()
	says(b.admin+"/readyz", http.StatusOK, `"database":"unavailable"`)
	says(b.admin+"/metrics", http.StatusOK, "weir_database_up 0")
	says(b.admin+"/dashboard/state", http.StatusOK, `"database":"unavailable"`)
	says(b.admin+"/v1/overrides", http.StatusOK, `"stale":true`)
	if now := get(t, b.url).status; now != blocked || now == http.StatusOK {
		t.Errorf("the blocked caller got %d, and then %d", blocked, now)
	}
	if answer := block(b); answer.status != http.StatusServiceUnavailable ||
		!strings.Contains(answer.body, "The database did not answer") || strings.Contains(answer.body, "hunter2") {
		t.Errorf("a write got %d %s", answer.status, answer.body)
	}
	late := serve(t, args...)
	says(late.admin+"/readyz", http.StatusServiceUnavailable, `"status":"starting"`)

	postgres.Start()
	says(late.admin+"/readyz", http.StatusOK, `"database":"available"`)
	if now := get(t, late.url).status; now != blocked {
		t.Errorf("once ready, the new instance gave %d", now)
	}
	if strings.Contains(b.Output()+late.Output(), "hunter2") {
		t.Error("the password was logged")
	}
}
