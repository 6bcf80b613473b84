//go:build unix

package main

// These tests open the samples in testdata/stored1, whose README says what each holds.

import (
	"database/sql"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/testkit/dbtest"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

const (
	stored      = "testdata/stored1/"
	storedToken = "the-token-of-the-samples"
)

// storedAt is when the samples were written, by their clock.
var storedAt = time.Date(2020, time.January, 10, 12, 0, 0, 0, time.UTC)

// storedGate is a gate on the samples' clock.
type storedGate struct {
	*testing.T
	*gate.Gate
	admin http.Handler
}

func openStored(t *testing.T, policy string, options ...gate.Option) storedGate {
	t.Helper()
	options = append(options, gate.WithLogger(slog.New(slog.DiscardHandler)),
		gate.WithClock(func() time.Time { return storedAt }))
	g, err := gate.Load(policy, options...)
	must(t, err)
	t.Cleanup(func() { _ = g.Close() })
	admin, err := g.AdminHandler(storedToken)
	must(t, err)
	testenv.Eventually(t, "readiness", func() bool { return g.Stats().Ready })
	return storedGate{t, g, admin}
}

func (g storedGate) call(method, target, body string) string {
	g.Helper()
	request := httptest.NewRequest(method, target, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+storedToken)
	request.Header.Set("Content-Type", "application/json")
	response := httptest.NewRecorder()
	g.admin.ServeHTTP(response, request)
	if response.Code >= http.StatusMultipleChoices {
		g.Fatalf("%s %s got %d %s", method, target, response.Code, response.Body)
	}
	return response.Body.String()
}

// answersAsBefore compares the admin API's answers with those of the gate that wrote a sample.
func (g storedGate) answersAsBefore(name string) {
	g.Helper()
	var before map[string]any
	must(g.T, json.Unmarshal([]byte(readText(g.T, stored+name)), &before))
	for target, want := range before {
		var got any
		must(g.T, json.Unmarshal([]byte(g.call(http.MethodGet, target, "")), &got))
		checkHas(g.T, target+": ", got, want)
	}
}

func (g storedGate) knowsKey(name string) {
	g.Helper()
	permit, err := g.Check(g.Context(), gate.Request{Header: http.Header{"X-Api-Key": {readText(g.T, stored+name)}}})
	must(g.T, err)
	defer permit.Release()
	if caller, _ := gate.CallerFrom(permit.Context()); caller.Tenant != "acme" || caller.User != "alice" {
		g.Errorf("the key belongs to %+v", caller)
	}
}

// awaitUsed waits until the answer for target has that figure as used.
func (g storedGate) awaitUsed(target, figure string) {
	g.Helper()
	want := regexp.MustCompile(`"used":` + regexp.QuoteMeta(figure) + `[,}]`)
	testenv.Eventually(g.T, figure+" used in "+target, func() bool {
		return want.MatchString(g.call(http.MethodGet, target, ""))
	})
}

func TestStoredSQLiteOpens(t *testing.T) {
	t.Parallel()
	g := openStored(t, stored+"weir.yaml", gate.WithDataDir(unpackedDir(t, stored+"weir.sqlite.gz")))
	g.answersAsBefore("sqlite-answers.json")
	g.knowsKey("sqlite-key.txt")
}

// Redis is empty, so the counts too come from the record.
func TestStoredPostgreSQLOpens(t *testing.T) {
	t.Parallel()
	url := dbtest.StartPostgres(t).URL()
	db, err := sql.Open("pgx", url)
	must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), readText(t, stored+"postgres.sql"))
	must(t, err)
	g := openStored(t, stored+"weir.yaml", onRedis(t, redistest.Start(t)), gate.WithDatabase(url))
	g.answersAsBefore("postgres-answers.json")
	g.knowsKey("postgres-key.txt")
}

func TestStoredRedisOpens(t *testing.T) {
	t.Parallel()
	g := openStored(t, stored+"redis.yaml", onRedis(t, redisWith(t, stored+"redis.txt")))
	g.answersAsBefore("redis-answers.json")
}

func TestStoredOutboxIsWritten(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "outbox.json"), []byte(readText(t, stored+"outbox.json")), 0o600))
	g := openStored(t, stored+"redis.yaml", onRedis(t, redistest.Start(t)), gate.WithDataDir(dir))
	g.awaitUsed("/v1/usage?subject=tenant=acme&limit=monthly", "7")
	g.awaitUsed("/v1/usage?subject=tenant=acme&limit=budget", "0.014")
	g.awaitUsed("/v1/usage?subject=tenant=acme&limit=api", "7")
}

func TestStoredUsageJournalIsWritten(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.CopyFS(filepath.Join(dir, "usage"), os.DirFS(stored+"usage")))
	g := openStored(t, stored+"weir.yaml", onRedis(t, redistest.Start(t)),
		gate.WithDataDir(dir), gate.WithDatabase(dbtest.StartPostgres(t).URL()))
	g.awaitUsed("/v1/usage/report?limit=monthly", "7")
	g.awaitUsed("/v1/usage/report?limit=budget", "0.014")
}
