package check

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/answer"
	"github.com/weir/weir/internal/web/problem"
)

// BenchmarkCheck is a middleware's call about a browser's request, under three limits in memory.
func BenchmarkCheck(b *testing.B) {
	const policy = `
limits:
  second: {rate: 1000000000/s}
  minute: {rate: 1000000000/min, algorithm: fixed_window}
  day: {quota: 1000000000/day}`
	const call = `{"method":"GET","path":"/search?q=weir","ip":"192.0.2.1","headers":{"host":"api.example",` +
		`"user-agent":"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0",` +
		`"accept":"application/json","accept-encoding":"gzip, deflate, br","accept-language":"en-GB,en;q=0.9",` +
		`"connection":"keep-alive","sec-ch-ua-platform":"\"Linux\"","x-api-key":"0123456789abcdef0123456789abcdef"},` +
		`"attributes":{"tenant":"acme"},"caller_waits":true,"hold":"60000ms"}`
	logger := slog.New(slog.DiscardHandler)
	e, err := enforce.Parse([]byte(policy), enforce.Config{Logger: logger})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = e.Close() })
	service := New(e, problem.Guard{}, logger)
	r := newRequest(http.MethodPost, "/v1/check", call)
	w := &answer.Held{Head: http.Header{}}
	b.ReportAllocs()
	for b.Loop() {
		r.Body = io.NopCloser(strings.NewReader(call))
		clear(w.Head)
		w.Body.Reset()
		service.ServeHTTP(w, r)
	}
	if w.Head.Get(decisionHeader) != allowed {
		b.Fatal(w.Body.String())
	}
}
