package wire

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/weir/weir/internal/count/algo"
)

func refuse(t *testing.T, f Format, standings ...Standing) (*httptest.ResponseRecorder, problem) {
	t.Helper()
	w, refusal := httptest.NewRecorder(), Refuse(standings)
	f.Fields(standings, noon).Set(w.Header())
	refusal.Write(w, http.MethodGet, ProblemContentType, f.Problem(&refusal))
	var body problem
	if err := json.Unmarshal(w.Body.Bytes(), &body); err != nil {
		t.Fatal(err)
	}
	return w, body
}

func TestStatusTable(t *testing.T) {
	api, other := perMinute(t, "api", 10), standing(perMinute(t, "other", 10), algo.Allowed, 0, time.Hour)
	for verdict, want := range map[algo.Verdict]struct {
		status            int
		code, retry, kind string
	}{
		algo.RateExceeded:        {429, "rate_limit_exceeded", "3", registeredTypes + "quota-exceeded"},
		algo.QuotaExceeded:       {429, "quota_exceeded", "3", registeredTypes + "quota-exceeded"},
		algo.ConcurrencyExceeded: {429, "concurrency_limit_exceeded", "3", registeredTypes + "quota-exceeded"},
		algo.Overloaded:          {503, "overloaded", "1", registeredTypes + "temporary-reduced-capacity"},
		algo.Unavailable:         {503, "limiter_unavailable", "1", registeredTypes + "temporary-reduced-capacity"},
		algo.Blocked:             {403, "blocked", "", ownTypes + "blocked#refusals"},
		algo.TooCostly:           {400, "cost_exceeds_limit", "", ownTypes + "cost_exceeds_limit#refusals"},
	} {
		w, body := refuse(t, Format{}, other, standing(api, verdict, 0, 2*time.Second+time.Microsecond))
		headers := header("Cache-Control", "no-store", "X-RateLimit-Resource", "api", "X-Content-Type-Options", "nosniff",
			"Content-Type", "application/problem+json", "Content-Length", strconv.Itoa(w.Body.Len()))
		if want.retry != "" {
			headers.Set("Retry-After", want.retry)
		}
		wantHeader(t, w.Header(), headers)
		retry, _ := strconv.ParseInt(want.retry, 10, 64)
		if w.Code != want.status || body.Status != want.status || body.Code != want.code || body.RetryAfter != retry ||
			body.Type != want.kind || !slices.Equal(body.Violated, []string{"api"}) {
			t.Errorf("%v gives %d %s", verdict, w.Code, w.Body)
		}
	}
}

func TestRefusalCoversEveryLimitThatRefused(t *testing.T) {
	short := standing(perMinute(t, "short", 10), algo.RateExceeded, 0, time.Second)
	long := standing(NewSecondary("long"), algo.QuotaExceeded, 0, time.Hour)
	w, body := refuse(t, Format{DocsURL: "https://example.com/limits"}, short, long)
	if body.RetryAfter != 3600 || body.Code != "quota_exceeded" ||
		body.Type != "https://example.com/limits#quota_exceeded" ||
		!slices.Equal(body.Violated, []string{"short", "long"}) || w.Header().Get("X-RateLimit-Resource") != "long" {
		t.Errorf("got %v %s", w.Header(), w.Body)
	}
}

func TestHeadHasNoBody(t *testing.T) {
	w, refusal := httptest.NewRecorder(), Refuse([]Standing{standing(NewSecondary("api"), algo.RateExceeded, 0, 0)})
	refusal.Write(w, http.MethodHead, ProblemContentType, Format{}.Problem(&refusal))
	if w.Code != http.StatusTooManyRequests || w.Body.Len() > 0 || w.Header().Get("Content-Length") == "0" {
		t.Errorf("got %d %v %q", w.Code, w.Header(), w.Body)
	}
}

func FuzzNames(f *testing.F) {
	for _, name := range []string{"api", `a"b\c`, "a\r\nSet-Cookie: x", " é, \xff;q=1 ", "%41", "<script>"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		w, body := refuse(t, everyFamily, standing(perMinute(t, name, 1), algo.RateExceeded, 0, time.Second))
		label := w.Header().Get("X-RateLimit-Resource")
		if decoded, err := url.PathUnescape(label); err != nil || name != "" && decoded != name ||
			strings.ContainsFunc(label, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Errorf("%q is sent as %q", name, label)
		}
		for _, key := range []string{"Ratelimit", "Ratelimit-Policy"} {
			if list := parseList(t, w.Header()[key]...); len(list) != 1 || list[0].(httpsfv.Item).Value != label {
				t.Errorf("%s is %q", key, w.Header()[key])
			}
		}
		if !slices.Equal(body.Violated, []string{label}) {
			t.Errorf("the body names %q, and the headers %q", body.Violated, label)
		}
	})
}
