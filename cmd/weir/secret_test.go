package main

import (
	"encoding/base64"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testkit/redistest"
)

func TestSecretsAndLongValuesAreHashedWhereverTheyGo(t *testing.T) {
	const secret = "s3cret" // short enough for Redis to keep it in clear
	long := strings.Repeat(secret, 10_000)
	redis := redistest.Start(t)
	weir := serve(t, "--store", redis.URL(), "--store-timeout", "10s", "--policy", writePolicy(t, `
routes: {hook: {match: "/hooks/{token}"}}
limits:
  hooks: {routes: [hook], per: path.token, quota: 2/month, cost: {estimate: 1, response_header: X-Cost}}
  trial: {routes: [hook], per: path.token, rate: 1/day, mode: shadow}
  hosts: {per: host, rate: 1/day, mode: shadow}
  tenants: {per: tenant, rate: 1/day, mode: shadow}
`))
	json := http.Header{"Content-Type": {"application/json"}}
	var shown strings.Builder
	for _, request := range []string{
		`{"path":"/hooks/` + secret + `"}`,
		`{"path":"/hooks/` + long + `"}`,
		`{"path":"/","host":"` + long[:600] + `","attributes":{"tenant":"` + long[:600] + `"}}`,
	} {
		for range 3 {
			got := send(t, http.MethodPost, weir.url+"/v1/check", request, json)
			if got.status != http.StatusOK && got.status != http.StatusTooManyRequests {
				t.Fatalf("got %+v", got)
			}
			// The program that asks is told who the caller is. Nothing else may have the name.
			shown.WriteString(strings.Replace(got.body, `"caller":{"tenant":"`+long[:600]+`"`, "", 1))
			for word := range strings.FieldsFuncSeq(got.body, func(r rune) bool { return r == '.' || r == '"' }) {
				decoded, _ := base64.RawURLEncoding.DecodeString(word) // the parts of a receipt
				shown.Write(decoded)
			}
		}
	}
	reset := send(t, http.MethodPost, weir.admin+"/v1/reset", `{"subject":"path.token=`+secret+`","limit":"hooks"}`, json)
	if !strings.Contains(reset.body, `"used":2`) {
		t.Errorf("an operator who gives the value does not find its count: %+v", reset)
	}
	for _, path := range []string{"/v1/audit", "/dashboard/state", "/v1/fleet?seconds=300", "/metrics"} {
		got := get(t, weir.admin+path)
		if got.status != http.StatusOK {
			t.Errorf("%s gave %+v", path, got)
		}
		shown.WriteString(got.body)
	}
	weir.Signal(syscall.SIGTERM)
	weir.Wait()
	shown.WriteString(weir.Output())

	if _, err := redis.Do("CONFIG", "SET", "rdbcompression", "no").ToString(); err != nil {
		t.Fatal(err)
	}
	keys, _ := redis.Do("KEYS", "*").AsStrSlice()
	for _, key := range keys {
		value, _ := redis.Do("DUMP", key).ToString()
		shown.WriteString("\n" + key + " " + value)
	}

	if !strings.Contains(weir.Output(), `key="path.token=`) || len(keys) == 0 {
		t.Fatal("nothing was logged or stored")
	}
	if before, _, found := strings.Cut(shown.String(), secret); found {
		t.Errorf("the secret is in clear after %q", before[max(0, len(before)-200):])
	}
}
