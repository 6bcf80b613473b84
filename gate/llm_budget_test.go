package gate_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/middleware"
	"github.com/weir/weir/internal/front/proxy"
	"github.com/weir/weir/internal/front/proxy/upstream"
)

// pricedBudget is $1, where the longest answer of m costs $0.16, and that of "huge" more than all of it.
func pricedBudget(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "prices.json")
	write(t, path, `{"m": {"input_cost_per_token": 1e-6, "output_cost_per_token": 1e-5, "max_output_tokens": 16000},
		"huge": {"input_cost_per_token": 1e-6, "output_cost_per_token": 1e-5}}`)
	return "prices: " + path + "\nlimits: {budget: {quota: $1/month, per: global, cost: llm}}"
}

func TestParallelCallsWithNoMaximumStayWithinABudget(t *testing.T) {
	for model, fit := range map[string]int{"m": 6, "huge": 1} {
		onBothStores(t, func(t *testing.T, store ...gate.Option) {
			end := make(chan struct{})
			m := startModel(t, pricedBudget(t), func(w http.ResponseWriter, _ *http.Request) {
				http.NewResponseController(w).Flush()
				<-end
				fmt.Fprint(w, `{"usage":{"completion_tokens":16000}}`)
			}, store...)
			defer close(end)
			call := `POST /v1/chat/completions {"model":"` + model + `"}`
			for range fit {
				response, err := m.server.Client().Do(m.request(call))
				must(t, err)
				t.Cleanup(func() { response.Body.Close() })
				if response.StatusCode != http.StatusOK {
					t.Fatalf("%s: %s", model, response.Status)
				}
			}
			m.want(http.StatusTooManyRequests, call).has("Retry-After: 1", "X-Should-Retry: true")
		})
	}
}

func TestLastCallWithNoMaximumDoesNotOverspend(t *testing.T) {
	m := startModel(t, pricedBudget(t), func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"usage":{"completion_tokens":16000}}`)
	})
	for range 6 {
		m.want(http.StatusOK, `POST /v1/responses {"model":"m"}`)
		<-m.ended
	}
	m.want(http.StatusTooManyRequests, `POST /v1/responses {"model":"m"}`).says("is 4000 or less")
	m.want(http.StatusOK, `POST /v1/responses {"model":"m","max_output_tokens":4000}`)
}

func TestCallsWithNoMaximumCanUseUpASmallBudget(t *testing.T) {
	onBothStores(t, func(t *testing.T, store ...gate.Option) {
		m := startModel(t, "limits: {tokens: {quota: 1000/month, cost: llm}}", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"usage":{"prompt_tokens":100,"completion_tokens":150}}`)
		}, store...)
		for _, left := range []string{"800", "550", "300", "50"} {
			m.want(http.StatusOK, promptOf(97, "")).has("X-RateLimit-Remaining: " + left)
			<-m.ended
		}
		m.want(http.StatusTooManyRequests, promptOf(97, "")).has("X-Should-Retry: false")
	})
}

func TestSmallBudgetGivesACallTheMaximumThatItCovers(t *testing.T) {
	const gemini = "/v1beta/models/m:generateContent "
	for call, want := range map[string]string{
		`/v1/responses {}`:                           `{"max_output_tokens":1000}`,
		`/v1/responses  {"max_output_tokens": null}`: ` {"max_output_tokens": 1000}`,
		`/v1/completions {"n":4,"max_tokens":null}`:  `{"n":4,"max_tokens":250}`,
		`/v1/completions {"n":4}`:                    `{"n":4}`,
		`/v1/chat/completions {"max_tokens":-1,"stream":true}`: `{"stream_options":{"include_usage":true},` +
			`"max_completion_tokens":1000,"max_tokens":null,"stream":true}`,
		gemini + `{}`:                                           `{"generationConfig":{"maxOutputTokens":1000}}`,
		gemini + `{"generationConfig":null}`:                    `{"generationConfig":{"maxOutputTokens":1000}}`,
		gemini + `{"generation_config":{ }}`:                    `{"generation_config":{"maxOutputTokens":1000 }}`,
		gemini + `{"generationConfig":{"max_output_tokens":0}}`: `{"generationConfig":{"max_output_tokens":1000}}`,
		`/v1/responses {"max_output_tokens":7}`:                 `{"max_output_tokens":7}`,
	} {
		m := startModel(t, "limits: {out: {quota: 1000/month, cost: llm.output}}", repeatCall)
		m.want(http.StatusOK, "POST "+call).says(want)
	}
}

// repeatCall answers with the request's body.
func repeatCall(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s", body)
}

func TestOnlyACallThatCouldOverspendIsGivenAMaximum(t *testing.T) {
	for _, c := range []struct{ budget, model, want string }{
		{"$0.20", "m", `{"model":"m"}`},
		{"$0.10", "m", `{"max_output_tokens":10000,`},
		{"$0.10", "huge", `{"max_output_tokens":4096,`}, // its own limit is not known
	} {
		m := startModel(t, strings.Replace(pricedBudget(t), "$1/", c.budget+"/", 1), repeatCall)
		m.want(http.StatusOK, `POST /v1/responses {"model":"`+c.model+`"}`).says(c.want)
	}
}

func TestCheckRefusesACallThatItCannotCap(t *testing.T) {
	a := start(t, "limits: {tokens: {quota: 1000/month, cost: llm}}")
	for body, want := range map[string]bool{`{}`: false, `{"max_output_tokens":1000}`: true} {
		permit, err := a.Check(t.Context(), gate.Request{
			Method: http.MethodPost, Target: "/v1/responses", Body: strings.NewReader(body),
		})
		must(t, err)
		if permit.Allowed != want {
			t.Errorf("%s: got %+v", body, permit)
		}
	}
}

func TestReserveHasTheSurchargeForWritingACache(t *testing.T) {
	const policy = `prices: {models: {m: {input: $10000, output: $0}, w: {input: $10000, cache_write: $15000, output: $0}}}
limits: {budget: {quota: $10/month, cost: llm}}`
	call := func(path, model, rest string) string {
		tokens := strings.Repeat("1,", 899) + "1"
		return fmt.Sprintf(`POST %s {"model":%q,"max_tokens":1,"input":[%s]%s}`, path, model, tokens, rest)
	}
	for line, cost := range map[string]string{
		call("/v1/messages", "m", `,"cache_control":{}`):           "$11.25",
		call("/v1/messages", "m", `,"cache_control":{"ttl":"1h"}`): "$18.",
		call("/v1/responses", "w", ""):                             "$13.50",
	} {
		m := startModel(t, policy, repeatCall)
		m.want(http.StatusBadRequest, line).says("could cost " + cost)
		m.want(http.StatusOK, call("/v1/messages", "w", ""))
	}
}

func TestUnseenAnswerWithNoMaximumIsChargedTheGuess(t *testing.T) {
	m := startModel(t, tokenBudgets, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "\x00") })
	m.want(http.StatusOK, promptOf(97, ""))
	m.wantTokens(100, 4096)
}

func TestBackgroundResultIsPricedByItsModel(t *testing.T) {
	m := startModel(t, pricedBudget(t), func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, `{"id":"r","status":"completed","usage":{"input_tokens":10000,"output_tokens":2000}}`)
		} else {
			fmt.Fprint(w, `{"id":"r","status":"queued"}`)
		}
	})
	m.want(http.StatusOK, `POST /v1/responses {"model":"m","background":true}`)
	<-m.ended
	m.want(http.StatusOK, "GET /v1/responses/r")
	<-m.ended
	m.want(http.StatusOK, `POST /v1/responses {"model":"m","max_output_tokens":1000}`).has("X-RateLimit-Remaining: $0.96")
}

func TestStreamGoesAgainToAServerThatRefusesToBeAsked(t *testing.T) {
	provider := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case strings.Contains(string(body), "wrong"):
			http.Error(w, "another fault", http.StatusBadRequest)
		case strings.Contains(string(body), "stream_options"):
			http.Error(w, "Unknown parameter: stream_options", http.StatusUnprocessableEntity)
		default:
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, sse(chatWord, chatWord, "[DONE]"))
		}
	}))
	target := &url.URL{Scheme: "http", Host: provider.Listener.Addr().String()}
	quiet := slog.New(slog.DiscardHandler)
	forward := proxy.New(proxy.Config{Pools: upstream.New(upstream.Config{URLs: []*url.URL{target}}, quiet)}, quiet)
	defer forward.Close()
	a := startBefore(t, nil, tokenBudgets)
	a.server = serve(t, middleware.New(a.enforcer, forward)) // as weir serve joins them
	m := watchModel(a)
	m.want(http.StatusOK, promptOf(5000, `"stream":true,`)).says("[DONE]")
	m.wantTokens(5003, 2)
	m.want(http.StatusBadRequest, promptOf(1, `"stream":true,"wrong":1,`)).says("another fault")
}

func TestBudgetHeldByARunningCallIsNotExhausted(t *testing.T) {
	a := start(t, "identify: {sources: [{api_key: {file: keys.csv}}]}\nlimits: {tokens: {quota: 1000/month, cost: llm}}",
		gate.WithDataDir(t.TempDir()))
	var exhausted int
	a.enforcer.Observe(enforce.Observer{Used: func(u enforce.Use) {
		if u.Refused {
			exhausted++
		}
	}})
	_, row, _ := strings.Cut(strings.TrimSpace(keys), "\n")
	key, _, _ := strings.Cut(row, ",")
	check := func() *gate.Permit {
		permit, err := a.Check(t.Context(), gate.Request{
			Method: http.MethodPost, Target: "/v1/responses", Header: http.Header{"X-Api-Key": {key}},
			Body: strings.NewReader(`{"max_output_tokens":600}`),
		})
		must(t, err)
		return permit
	}
	running := check()
	check()
	must(t, running.Settle(gate.Outcome{Status: http.StatusOK}))
	check()
	if exhausted != 1 {
		t.Errorf("%d refusals were recorded as exhaustion, want only the last", exhausted)
	}
}
