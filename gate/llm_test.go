package gate_test

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/enforce"
)

const tokenBudgets = `limits:
  all: {quota: 1000000/month, per: global, cost: llm}
  in: {quota: 1000000/month, per: global, cost: llm.input}
  out: {quota: 1000000/month, per: global, cost: llm.output}
`

// modelAPI is a gate before a proxy to a provider.
type modelAPI struct {
	*api
	ended chan struct{} // told of each request that has been settled
}

func startModel(t *testing.T, policy string, provider http.HandlerFunc, options ...gate.Option) *modelAPI {
	return watchModel(startBefore(t, proxyTo(t, provider), policy, options...))
}

func watchModel(a *api) *modelAPI {
	m := &modelAPI{a, make(chan struct{}, 100)}
	m.enforcer.Observe(enforce.Observer{Settled: func(context.Context, enforce.Settlement) { m.ended <- struct{}{} }})
	return m
}

// wantTokens waits for a settlement, and compares what has been used of each limit.
func (m *modelAPI) wantTokens(input, output int64) {
	m.t.Helper()
	if got, want := m.tokens(), [3]int64{input + output, input, output}; got != want {
		m.t.Errorf("used %v, want %v", got, want)
	}
}

func (m *modelAPI) tokens() (used [3]int64) {
	m.t.Helper()
	<-m.ended
	usage, err := m.enforcer.Usage(m.t.Context(), enforce.Query{Subject: enforce.Subject{Tenant: "acme"}})
	if err != nil {
		m.t.Fatal(err)
	}
	for i := range used {
		used[i] = usage.Limits[i].Used
	}
	return used
}

func sse(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

const (
	chatCall   = `POST /v1/chat/completions {"model":"m","max_tokens":100,"messages":[{"role":"user","content":"Hi"}]}`
	chatStream = `POST /v1/chat/completions {"model":"m","stream":true,"max_tokens":100,"messages":[]}`
	chatWord   = `{"choices":[{"delta":{"content":" word"},"finish_reason":null}]}`
	chatStop   = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
	chatUsage  = `{"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":5000,"total_tokens":5010}}`
)

func TestModelCallSettlesOnTheProvidersUsage(t *testing.T) {
	const cached = `{"input_tokens":20,"cache_read_input_tokens":8000,"output_tokens":`
	for name, c := range map[string]struct {
		call, answer  string
		input, output int64
	}{
		"chat":        {chatCall, `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":700}}`, 9, 700},
		"completions": {`POST /v1/completions {"prompt":"a"}`, `{"usage":{"prompt_tokens":1,"completion_tokens":2}}`, 1, 2},
		"embeddings":  {`POST /v1/embeddings {"input":"a"}`, `{"data":[{}],"usage":{"prompt_tokens":7}}`, 7, 0},
		"Responses": {`POST /v1/responses {"input":"a","stream":true}`, sse(
			`{"type":"response.created","response":{"status":"in_progress","usage":null}}`,
			`{"type":"response.completed","response":{"usage":{"input_tokens":30,"output_tokens":40}}}`), 30, 40},
		"Anthropic's cache": {`POST /v1/messages {"max_tokens":200}`, `{"usage":` + cached + `100}}`, 8020, 100},
		"Anthropic's stream": {`POST /v1/messages {"max_tokens":200,"stream":true}`, "event: message_start\r\n" + sse(
			`{"type":"message_start","message":{"usage":`+cached+`1}}}`,
			`{"type":"message_delta","usage":{"input_tokens":null,"output_tokens":100}}`), 8020, 100},
		"Gemini's array": {`POST /v1beta/models/g:streamGenerateContent {"contents":[]}`, `[
			{"usageMetadata":{"promptTokenCount":100,"candidatesTokenCount":100,"totalTokenCount":200}},
			{"usageMetadata":{"promptTokenCount":100,"candidatesTokenCount":4000,"thoughtsTokenCount":1000,
				"totalTokenCount":5100}}]`, 100, 5000},
		"a server that reports nothing": {chatStream, sse(chatWord, chatWord, chatWord, "[DONE]"), 3, 3},
		"an error in a stream":          {chatStream, sse(`{"error":{"message":"Overloaded"}}`), 0, 0},
		"an answer that is no JSON":     {chatCall, "\x00\x01", 8, 100},
	} {
		for _, encoding := range []string{"", "gzip"} {
			t.Run(name+" "+encoding, func(t *testing.T) {
				m := startModel(t, tokenBudgets, func(w http.ResponseWriter, _ *http.Request) {
					if encoding == "" {
						fmt.Fprint(w, c.answer)
						return
					}
					w.Header().Set("Content-Encoding", encoding)
					packed := gzip.NewWriter(w)
					fmt.Fprint(packed, c.answer)
					packed.Close()
				})
				if got := m.want(http.StatusOK, c.call).body; got != c.answer {
					t.Errorf("the caller got %q", got)
				}
				m.wantTokens(c.input, c.output)
			})
		}
	}
}

func TestStreamIsAskedForItsUsageWhichOnlyThoseWhoAskedSee(t *testing.T) {
	for options, sees := range map[string]bool{
		``: false, `"stream_options":null,`: false, `"stream_options" : {"include_usage":true},`: true,
		`"stream_options" : {"include_usage":false,"x":1},`:              false,
		`"stream_options":{"include_usage":true,"Include_Usage":false},`: false,
	} {
		m := startModel(t, tokenBudgets, func(w http.ResponseWriter, r *http.Request) {
			var call struct {
				Options struct {
					Usage bool `json:"include_usage"`
				} `json:"stream_options"`
			}
			body, _ := io.ReadAll(r.Body)
			if err := json.Unmarshal(body, &call); err != nil || !call.Options.Usage {
				t.Errorf("the provider got %s", body)
			}
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, sse(chatWord, chatStop, chatUsage, "[DONE]"))
		})
		want := sse(chatWord, chatStop, "[DONE]")
		if sees {
			want = sse(chatWord, chatStop, chatUsage, "[DONE]")
		}
		got := m.want(http.StatusOK, "POST /v1/chat/completions \n {\"model\":\"m\", "+options+`"stream":true}`)
		if got.body != want {
			t.Errorf("with %s the caller got %q", options, got.body)
		}
		m.wantTokens(10, 5000)
	}
}

func promptOf(words int, rest string) string {
	return `POST /v1/chat/completions {` + rest + `"messages":[{"content":"` + strings.Repeat(" word", words) + `"}]}`
}

func TestCancelledStreamPaysForItsPromptAndWhatWasSent(t *testing.T) {
	m := startModel(t, tokenBudgets, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, strings.Repeat(sse(chatWord), 20))
		http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	response, err := m.server.Client().Do(m.request(promptOf(100_000, `"stream":true,"max_tokens":9000,`)))
	must(t, err)
	lines := bufio.NewScanner(response.Body)
	for range 2 * 20 { // none is held back
		lines.Scan()
	}
	response.Body.Close()
	m.wantTokens(100_003, 20)
}

func TestPromptLargerThanTheLimitIsRefused(t *testing.T) {
	a := start(t, "limits: {tokens: {rate: 60000/min, burst: 20000, cost: llm}}")
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			got := a.send(a.request(promptOf(200_000, `"max_tokens":5,`)))
			if got.status != http.StatusBadRequest || !strings.Contains(got.body, "larger than the limit") ||
				!strings.Contains(got.body, "about 200003 tokens") {
				t.Errorf("got %d %.300s", got.status, got.body)
			}
		})
	}
	callers.Wait()
}

func TestCallWithNoMaximumFitsASmallRate(t *testing.T) {
	a := start(t, "limits: {tokens: {rate: 1000/min, burst: 1000, cost: llm}}")
	a.want(http.StatusOK, promptOf(97, "")).has("X-RateLimit-Remaining: 800")
}

func TestBackgroundCallKeepsItsReserveUntilItsResultIsSeen(t *testing.T) {
	onBothStores(t, func(t *testing.T, store ...gate.Option) {
		m := startModel(t, tokenBudgets, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "done" {
				fmt.Fprint(w, `{"id":"resp_1","status":"completed","usage":{"input_tokens":9,"output_tokens":300}}`)
			} else {
				fmt.Fprint(w, `{"id":"resp_1","status":"queued","error":null,"usage":null}`)
			}
		}, store...)
		m.want(http.StatusOK, `POST /v1/responses {"input":"Hi","background":true,"max_output_tokens":5000}`)
		m.want(http.StatusOK, "GET /v1/responses/resp_1")
		m.wantTokens(1, 5000)
		m.want(http.StatusOK, "GET /v1/responses/resp_1?done")
		m.want(http.StatusOK, "GET /v1/responses/resp_1?done")
		m.wantTokens(9, 300)
	})
}

func TestProvidersErrorIsRefunded(t *testing.T) {
	m := startModel(t, tokenBudgets, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(529) })
	m.want(529, chatCall)
	m.wantTokens(0, 0)
}

func TestCallsThatUseNoTokensPassASpentBudget(t *testing.T) {
	m := startModel(t, tokenBudgets, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"usage":{"prompt_tokens":2000000}}`)
	})
	m.want(http.StatusOK, chatCall)
	m.wantTokens(2_000_000, 0)
	m.want(http.StatusTooManyRequests, chatCall)
	m.want(http.StatusOK, "GET /v1/models")
	m.want(http.StatusOK, `POST /v1/messages/count_tokens {"model":"m","messages":[]}`)
}

func TestBodyOf32MiBPassesALimitThatReadsIt(t *testing.T) {
	const start, end = `{"model":"m","messages":[{"content":[{"image_url":{"url":"data:image/png;base64,`, `"}}]}]}`
	for _, limit := range []string{"cost: llm", "per: body.model"} {
		a := startBefore(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, n)
		}), "limits: {api: {rate: 20000/min, burst: 20000, "+limit+"}}")
		call := func(size int) string {
			return "POST /v1/chat/completions " + start + strings.Repeat("A", size-len(start)-len(end)) + end
		}
		for _, size := range []int{5_000_000, 32 << 20} {
			if got := a.want(http.StatusOK, call(size), "Content-Type: application/json").body; got != fmt.Sprint(size) {
				t.Errorf("%s bytes of %d arrived", got, size)
			}
		}
		a.want(http.StatusRequestEntityTooLarge, call(32<<20+1), "Expect: 100-continue")
	}
}

func TestPermitMetersAModelCall(t *testing.T) {
	m := startModel(t, tokenBudgets, http.NotFound)
	permit, err := m.Check(t.Context(), gate.Request{
		Method: http.MethodPost, Target: "/v1/chat/completions", Body: strings.NewReader(`{"stream":true}`),
	})
	must(t, err)
	for _, event := range []string{chatWord, chatStop, chatUsage} {
		permit.Meter([]byte(event))
	}
	must(t, permit.Settle(gate.Outcome{Status: http.StatusOK}))
	m.wantTokens(10, 5000)
}

func TestLimitNamedAsAnothersUnitKeepsItsOwnCost(t *testing.T) {
	policy := strings.NewReplacer("all:", "tokens:", "llm.input", "llm.input, unit: tokens").Replace(tokenBudgets)
	m := startModel(t, policy, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, chatUsage) })
	m.want(http.StatusOK, chatCall)
	m.wantTokens(10, 5000)
}
