package main

// These tests hold this build to what an earlier release stored and accepted. They use only the
// binary, HTTP and the public packages, so that no change to the internals needs a change here.

import (
	"bytes"
	"compress/gzip"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/testkit/dbtest"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/redisstore"
)

const (
	released       = "testdata/c2a343d/"
	releasedPolicy = released + "weir.yaml"
)

func readReleased(t *testing.T, name string) string {
	t.Helper()
	return readText(t, released+name)
}

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSuffix(strings.TrimSuffix(string(data), "\n"), "\r")
}

// releasedDataDir returns a new data directory with the release's weir.db.
func releasedDataDir(t *testing.T) string {
	t.Helper()
	return unpackedDir(t, released+"weir.db.gz")
}

// unpackedDir returns a new directory with the file that path holds in gzip.
func unpackedDir(t *testing.T, path string) string {
	t.Helper()
	packed, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(unpacked)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, strings.TrimSuffix(filepath.Base(path), ".gz")), data, 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// releasedRedis starts a Redis with the release's keys.
func releasedRedis(t *testing.T) *redistest.Server {
	t.Helper()
	return redisWith(t, released+"redis.txt")
}

// redisWith starts a Redis, and runs the commands in a file.
func redisWith(t *testing.T, path string) *redistest.Server {
	t.Helper()
	redis := redistest.Start(t)
	for line := range strings.Lines(readText(t, path)) {
		var words []string
		for encoded := range strings.SplitSeq(strings.TrimRight(line, "\r\n"), "\t") {
			word, err := url.PathUnescape(encoded)
			if err != nil {
				t.Fatal(err)
			}
			words = append(words, word)
		}
		if err := redis.Do(words...).Error(); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
	}
	return redis
}

// releasedGate returns the release's policy in force, with a clock that stands this long after its last request.
func releasedGate(t *testing.T, after time.Duration, options ...gate.Option) http.Handler {
	t.Helper()
	written, err := time.Parse(time.RFC3339, readReleased(t, "time.txt"))
	if err != nil {
		t.Fatal(err)
	}
	options = append(options, gate.WithLogger(slog.New(slog.DiscardHandler)),
		gate.WithClock(func() time.Time { return written.Add(after) }))
	g, err := gate.Load(releasedPolicy, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	return g.Handler(http.HandlerFunc(hello))
}

func onRedis(t *testing.T, redis *redistest.Server) gate.Option {
	t.Helper()
	store, err := redisstore.Open(t.Context(), redis.URL(), redisstore.WithTimeout(testenv.Patience))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return gate.WithStore(store)
}

// checkStanding reads the usage endpoint with the release's key. Want has "USED of LIMIT" by the limit's name.
func checkStanding(t *testing.T, handler http.Handler, want map[string]string) {
	t.Helper()
	request := httptest.NewRequest(http.MethodGet, "/rate_limit", nil) // from 192.0.2.1, as the release's were
	request.Header.Set("X-API-Key", readReleased(t, "key.txt"))
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	var standing struct {
		Plan   string
		Limits []struct {
			Name        string
			Used, Limit int64
		}
	}
	if err := json.Unmarshal(response.Body.Bytes(), &standing); err != nil || standing.Plan != "pro" {
		t.Fatalf("the key is not on the plan pro: %d %s", response.Code, response.Body)
	}
	got := map[string]string{}
	for _, l := range standing.Limits {
		got[l.Name] = fmt.Sprintf("%d of %d", l.Used, l.Limit)
	}
	for name := range want {
		if got[name] != want[name] {
			t.Errorf("%s has %q, want %q", name, got[name], want[name])
		}
	}
}

func TestReleasedDataDirKeepsQuotasAndOverrides(t *testing.T) {
	t.Parallel()
	checkStanding(t, releasedGate(t, 0, gate.WithDataDir(releasedDataDir(t))), map[string]string{
		"daily": "7 of 100", "weekly": "9 of 100", "monthly": "9 of 5000", "sliding_log": "0 of 300",
	})
	// By now the day is over and one override has expired.
	checkStanding(t, releasedGate(t, 49*time.Hour, gate.WithDataDir(releasedDataDir(t))), map[string]string{
		"daily": "0 of 100", "weekly": "9 of 100", "monthly": "9 of 5000", "sliding_log": "0 of 100",
	})
}

func TestReleasedRedisKeepsCountsAndOverrides(t *testing.T) {
	t.Parallel()
	store := onRedis(t, releasedRedis(t))
	checkStanding(t, releasedGate(t, 0, store), map[string]string{
		"token_bucket": "3 of 200", "leaky_bucket": "1 of 5", "fixed_window": "4 of 100", "sliding_window": "5 of 100",
		"sliding_log": "6 of 300", "concurrency": "1 of 5", "daily": "7 of 100", "weekly": "9 of 100",
		"monthly": "9 of 5000", "tokens": "800000 of 1000000",
	})

	blocked := gate.WithCaller(func(*http.Request) (gate.Caller, bool) { return gate.Caller{Tenant: "initech"}, true })
	response := httptest.NewRecorder()
	login := httptest.NewRequest(http.MethodPost, "/login", nil)
	releasedGate(t, 20*time.Minute, store, blocked).ServeHTTP(response, login)
	if wait := response.Header().Get("Retry-After"); response.Code != http.StatusTooManyRequests || wait != "599" {
		t.Errorf("20 minutes into a block of 30, a login got %d and Retry-After %q", response.Code, wait)
	}

	checkStanding(t, releasedGate(t, 49*time.Hour, store), map[string]string{
		"concurrency": "0 of 5", "daily": "0 of 100", "weekly": "9 of 100", "monthly": "9 of 5000", "sliding_log": "0 of 100",
	})
}

func TestReleasedTrailAndSecret(t *testing.T) {
	t.Parallel()
	for store, flags := range map[string][]string{
		"data":  {"--data", releasedDataDir(t)},
		"redis": {"--store", releasedRedis(t).URL(), "--store-timeout", "20s"},
	} {
		weir := serve(t, append(flags, "--policy", releasedPolicy)...)
		checkOutput(t, json.RawMessage(readReleased(t, store+"-log.json")), "override", "log", "--admin", weir.admin)

		// The date and the store decide among these answers. Under any other secret it would get 400.
		got := settleReceipt(t, weir, readReleased(t, store+"-receipt.txt"), `{}`)
		if got.status != http.StatusOK && got.status != http.StatusConflict && got.status != http.StatusGone {
			t.Errorf("%s: the receipt got %d %s", store, got.status, got.body)
		}
	}
	stranger := serve(t, "--policy", releasedPolicy)
	if got := settleReceipt(t, stranger, readReleased(t, "data-receipt.txt"), `{}`); got.status != http.StatusBadRequest {
		t.Errorf("without the secret, the receipt got %d %s", got.status, got.body)
	}
}

func TestReleasedRedisIsImportedByADatabase(t *testing.T) {
	t.Parallel()
	redis, database := releasedRedis(t), dbtest.StartPostgres(t).URL()
	checkStanding(t, releasedGate(t, 0, onRedis(t, redis), gate.WithDatabase(database)), map[string]string{
		"sliding_log": "6 of 300", "monthly": "9 of 5000",
	})
	redis.Do("FLUSHALL")
	weir := serve(t, "--policy", releasedPolicy, "--store", redis.URL(), "--database", database)
	checkOutput(t, json.RawMessage(readReleased(t, "redis-log.json")), "override", "log", "--admin", weir.admin)
}

func TestReleasedReceiptSettles(t *testing.T) {
	t.Parallel()
	redis := releasedRedis(t)
	secret, err := redis.Do("GET", "weir:control:1:secret").ToString()
	if err != nil {
		t.Fatal(err)
	}
	receipt := withExpiry(t, readReleased(t, "redis-receipt.txt"), secret, time.Now().Add(time.Hour))
	weir := serve(t, "--policy", releasedPolicy, "--store", redis.URL(), "--store-timeout", "20s")
	for _, repeated := range []string{`"repeated":false`, `"repeated":true`} {
		got := settleReceipt(t, weir, receipt, `{"tokens": 300000}`)
		if got.status != http.StatusOK || !strings.Contains(got.body, repeated) {
			t.Fatalf("got %d %s, want %s", got.status, got.body, repeated)
		}
	}
	var usage struct{ Limits []struct{ Used int64 } }
	output := runJSON(t, "usage", "--subject", "tenant=acme", "--limit", "tokens", "--admin", weir.admin)
	if err := json.Unmarshal(output, &usage); err != nil || len(usage.Limits) != 1 {
		t.Fatalf("weir usage wrote %s", output)
	}
	// The bucket has regained one token on each day since, so this holds for centuries.
	if used := usage.Limits[0].Used; used > 300_000 || used < 200_000 {
		t.Errorf("a charge of 800,000 was settled at 300,000, and %d is used", used)
	}
}

func settleReceipt(t *testing.T, weir instance, receipt, cost string) answer {
	t.Helper()
	body := fmt.Sprintf(`{"receipt": %q, "cost": %s}`, receipt, cost)
	return send(t, http.MethodPost, weir.url+"/v1/settle", body, http.Header{})
}

// withExpiry signs a receipt again with another expiry, since one lasts an hour at most and the
// binary's clock cannot be set. The expiry follows the issuer's 8 bytes and the serial number.
func withExpiry(t *testing.T, receipt, secret string, expiry time.Time) string {
	t.Helper()
	const version, issuerBytes, macBytes = "w1.", 8, 16
	old, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(receipt, version))
	if err != nil {
		t.Fatal(err)
	}
	_, serialBytes := binary.Uvarint(old[issuerBytes:])
	start := issuerBytes + serialBytes
	_, expiryBytes := binary.Uvarint(old[start:])
	fields := binary.AppendUvarint(bytes.Clone(old[:start]), uint64(expiry.UnixMilli()))
	fields = append(fields, old[start+expiryBytes:len(old)-macBytes]...)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(version))
	mac.Write(fields)
	return version + base64.RawURLEncoding.EncodeToString(append(fields, mac.Sum(nil)[:macBytes]...))
}

func TestReleasedDocsStillPassAnAudit(t *testing.T) {
	t.Parallel()
	var report struct {
		Verdict string
		Docs    struct{ Matched int }
	}
	output := runJSON(t, "audit", "--policy", releasedPolicy, "--docs", released+"docs.json")
	if err := json.Unmarshal(output, &report); err != nil || report.Verdict != "pass" || report.Docs.Matched == 0 {
		t.Errorf("weir audit wrote %s", output)
	}
}

func TestReleasedPoliciesMeanTheSame(t *testing.T) {
	t.Parallel()
	policies, _ := filepath.Glob(released + "policies/*.yaml")
	if len(policies) == 0 {
		t.Fatal("there are no policies")
	}
	for _, policy := range policies {
		name := strings.TrimSuffix(filepath.Base(policy), ".yaml")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for line := range strings.SplitSeq(readReleased(t, "policies/"+name+".jsonl"), "\n") {
				// The release's sample refusal under a sliding window of a minute asked for a longer wait than that.
				line = strings.NewReplacer("again in 61 s", "again in 60 s", `"retry_after\":61`, `"retry_after\":60`).Replace(line)
				var run struct {
					Args   string
					Output json.RawMessage
				}
				if err := json.Unmarshal([]byte(line), &run); err != nil {
					t.Fatal(err)
				}
				checkOutput(t, run.Output, append(strings.Fields(run.Args), "--policy", policy)...)
			}
		})
	}
}

// runJSON runs the binary with --json, and returns its output.
func runJSON(t *testing.T, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := command(t, append(args, "--json")...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("weir %s: %v\n%s%s", strings.Join(args, " "), err, output, &stderr)
	}
	return output
}

// checkOutput wants a command's JSON to have all that the release's had. It may have new keys.
func checkOutput(t *testing.T, before json.RawMessage, args ...string) {
	t.Helper()
	var got, want any
	if err := json.Unmarshal(runJSON(t, args...), &got); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(before, &want); err != nil {
		t.Fatal(err)
	}
	checkHas(t, "weir "+strings.Join(args, " ")+": ", got, want)
}

func checkHas(t *testing.T, path string, got, want any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for key := range want {
			checkHas(t, path+"."+key, object[key], want[key])
		}
	case []any:
		list, _ := got.([]any)
		if len(list) != len(want) {
			t.Errorf("%s is %v, and was %v", path, got, want)
			return
		}
		for i := range want {
			checkHas(t, fmt.Sprintf("%s[%d]", path, i), list[i], want[i])
		}
	default:
		if got != want {
			t.Errorf("%s is %v, and was %v", path, got, want)
		}
	}
}
