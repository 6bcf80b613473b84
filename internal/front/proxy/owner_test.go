package proxy

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/testkit/testenv"
)

func (r *rig) lend(secret string) {
	key, err := NewKey(secret)
	must(r.t, err)
	r.proxy.key = key
	r.proxy.transport.key = key
}

// account is a provider behind a proxy that has its key, and the tenants acme and globex.
type account struct {
	*rig
	got    atomic.Pointer[string] // the path and the body of the provider's last request, less its spaces
	answer atomic.Pointer[string]
}

func newAccount(t *testing.T, rest, answer string) *account {
	path := filepath.Join(t.TempDir(), "keys.csv")
	must(t, os.WriteFile(path, []byte("key,tenant\nkey-of-acme,acme\nkey-of-globex,globex\n"), 0o600))
	a := new(account)
	a.answer.Store(&answer)
	upstream := startUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		a.got.Store(new(r.URL.Path + strings.ReplaceAll(string(body), " ", "")))
		fmt.Fprint(w, *a.answer.Load())
	})
	a.rig = newRig(t, fmt.Sprintf("identify: {sources: [{api_key: {file: %q}}]}\n%s", path, rest), upstream, nil)
	a.lend("real")
	return a
}

// call sends a line such as "POST /path body", and returns the answer and what the provider got, or "".
func (a *account) call(tenant, line string) (answer, got string) {
	a.t.Helper()
	parts := append(strings.SplitN(line, " ", 3), "")
	request, err := http.NewRequestWithContext(a.t.Context(), parts[0], "http://"+a.address+parts[1],
		strings.NewReader(parts[2]))
	must(a.t, err)
	request.Header.Set("X-Api-Key", "key-of-"+tenant)
	response, err := http.DefaultClient.Do(request)
	must(a.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(a.t, err)
	if last := a.got.Swap(nil); last != nil {
		got = *last
	}
	return string(text), got
}

var signedID = regexp.MustCompile(`stored_w[\w-]{22}`)

func TestOnlyItsOwnerCanUseAStoredObject(t *testing.T) {
	const responses = "POST /v1/responses "
	for answer, uses := range map[string][]string{
		`{"id":"stored"}`: {
			"GET /v1/responses/%s", "POST /v1/responses/%s/cancel", responses + `{"previous_response_id":"%s"}`,
			responses + `{"Previous_Response_\u0049d":"%s"}`,
			`POST /v1/responses/input_tokens {"previous_response_id":"%s"}`, "DELETE /v1/responses/%s",
			`POST /v1/responses/compact {"previous_response_id":"%s"}`,
		},
		"event: response.output_item.added\ndata: {\"item\":{\"id\":\"stored\"}}\n\n": {
			responses + `{"input":[{"role":"user","content":"a"},{"id":"%s"}]}`,
		},
		`{"output":[{"environment":{"container_id":"stored"}}]}`: {
			responses + `{"input":[{"call_id":"c","environment":{"container_id":"%s"}}]}`,
		},
		`{"output":[{"content":[{}]},{"container_id":"stored"}]}`: {responses + `{"tools":[{"container":"%s"}]}`},
		`{"container":{"id":"stored"}}`:                           {`POST /v1/messages {"container":{"id":"%s"}}`},
		`{"choices":[{"message":{"audio":{"id":"stored"}}}]}`: {
			"POST " + chatPath + ` {"messages":[{"audio":{"id":"%s"}}]}`,
		},
	} {
		// A route that only names the path opens nothing.
		for _, limits := range []string{tokenLimit, "routes: {all: /v1/}\nlimits: {calls: {routes: all, rate: 999/s}}"} {
			a := newAccount(t, limits, answer)
			creation := responses
			if path := strings.Fields(uses[0])[1]; !strings.Contains(path, "responses") {
				creation = "POST " + path + " "
			}
			made, _ := a.call("acme", creation+`{"modalities":["audio"]}`)
			id := signedID.FindString(made)
			if id == "" || strings.Replace(made, id, "stored", 1) != answer {
				t.Fatalf("%s came as %s", answer, made)
			}
			for _, use := range uses {
				_, plain, _ := strings.Cut(fmt.Sprintf(use, "stored"), " ")
				if told, got := a.call("acme", fmt.Sprintf(use, id)); got != strings.ReplaceAll(plain, " ", "") {
					t.Errorf("%s from its owner: the provider got %q, and the caller %s", use, got, told)
				}
				for _, known := range []string{id, "stored"} {
					told, got := a.call("globex", fmt.Sprintf(use, known))
					if got != "" || !strings.Contains(told, "not an id that this API gave to you") {
						t.Errorf("%s from another, with %s: the provider got %q, and the caller %s", use, known, got, told)
					}
				}
			}
		}
	}
}

func TestAnIDThatNoCallMadeNeedsASharedRoute(t *testing.T) {
	own := newAccount(t, tokenLimit, "{}")
	shared := newAccount(t, "routes: {all: {match: /, shared_account: true}}\n"+tokenLimit, "{}")
	const gemini = geminiPath + " "
	for call, refers := range map[string]bool{
		`/v1/responses {"conversation":"conv_1"}`:                                                                 true,
		`/v1/responses {"conversation":{"id":"conv_1"}}`:                                                          true,
		`/v1/responses {"prompt":{"id":"pmpt_1"}}`:                                                                true,
		`/v1/responses {"input":[{"content":[{"file_id":"file-1"}]}]}`:                                            true,
		`/v1/responses {"tools":[{"vector_store_ids":["vs_1"]}]}`:                                                 true,
		`/v1/responses {"previous_response_id":null,"previous_response_id":"resp_1"}`:                             true,
		`/v1/messages {"messages":[{"content":[{"source":{"file_id":"file_1"}}]}]}`:                               true,
		gemini + `{"cached_content":"cachedContents/1"}`:                                                          true,
		gemini + `{"contents":[{"fileData":{"fileUri":"https://generativelanguage.googleapis.com/v1/files/1"}}]}`: true,
		gemini + `{"contents":[{"fileData":{"fileUri":"https://example.com/a.pdf"}}]}`:                            false,
		gemini + `{"contents":[{"functionCall":{"args":{"file_id":"7"}}}]}`:                                       false,
		`/v1/responses {"previous_response_id":null,"metadata":{"conversation":"7"}}`:                             false,
		`/v1/messages {"messages":[{"content":[{"id":"toolu_1","input":{"file_id":"7"}}]}]}`:                      false,
	} {
		if told, got := own.call("acme", "POST "+call); (got == "") != refers {
			t.Errorf("%s: the provider got %q, and the caller %s", call, got, told)
		}
		if told, got := shared.call("acme", "POST "+call); got == "" {
			t.Errorf("%s on a shared route: %s", call, told)
		}
	}
}

func TestAnItemWithItsContentGoesWithoutAnIDThatIsNotItsCallers(t *testing.T) {
	a := newAccount(t, tokenLimit, `{"id":"stored"}`)
	made, _ := a.call("acme", "POST /v1/responses {}")
	for item, want := range map[string]string{
		`{ "id" : "msg_1" , "role":"user","content":"a"}`:          `{"role":"user","content":"a"}`,
		`{"call_id":"c" , "id":"fc_1","output":"a"}`:               `{"call_id":"c","output":"a"}`,
		`{"role":"user","id":"msg_1"}`:                             `{"role":"user"}`,
		`{"role":"user","id":"` + signedID.FindString(made) + `"}`: `{"role":"user","id":"stored"}`,
		`{"type":"item_reference","id":"msg_1"}`:                   "",
		`{"role":"user","id":"msg_1","id":"msg_2"}`:                "",
		`{"role":"user","id":"a","content":[{"file_id":"f"}]}`:     "",
	} {
		if want != "" {
			want = `/v1/responses{"input":[` + want + `]}`
		}
		if told, got := a.call("acme", `POST /v1/responses {"input":[`+item+`]}`); got != want {
			t.Errorf("%s: the provider got %q, and the caller %s", item, got, told)
		}
	}
}

func TestABackgroundCallIsSettledThroughItsSignedID(t *testing.T) {
	id := "resp_" + strings.Repeat("0", 50) + "stored"
	a := newAccount(t, "limits: {out: {quota: 1000/month, cost: llm.output}}", "")
	a.answer.Store(new(`{"id":"` + id + `","object":"response","status":"queued"}`))
	const call = `POST /v1/responses {"background":true,"max_output_tokens":900}`
	made, _ := a.call("acme", call)
	a.answer.Store(new(`{"id":"` + id + `","object":"response","status":"completed",` +
		`"usage":{"input_tokens":1,"output_tokens":1}}`))
	a.call("acme", "GET /v1/responses/"+strings.TrimSuffix(id, "stored")+signedID.FindString(made))
	testenv.Eventually(t, "the refund of the reserve", func() bool {
		_, got := a.call("acme", call)
		return got != ""
	})
}

func TestAnIDThatTheProviderOnlyRepeatsIsNotSigned(t *testing.T) {
	const answer = `{"metadata":{"id":"stored","output.id":"stored"},"tools":[{"id":"stored"}],` +
		`"output":[{"arguments":"{\"id\":\"stored\"}\\","content":[{"id":"stored"}]}]}`
	if told, _ := newAccount(t, tokenLimit, answer).call("acme", "POST /v1/responses {}"); told != answer {
		t.Errorf("got %s", told)
	}
}

func TestAnIDOutlastsANewKeyOrANewFleet(t *testing.T) {
	first := newAccount(t, tokenLimit, `{"id":"stored"}`)
	made, _ := first.call("acme", "POST /v1/responses {}")
	must(t, first.proxy.key.set("rotated"))
	for name, a := range map[string]*account{"key": first, "fleet": newAccount(t, tokenLimit, "{}")} {
		if told, got := a.call("acme", "GET /v1/responses/"+signedID.FindString(made)); got != "/v1/responses/stored" {
			t.Errorf("with a new %s: %s", name, told)
		}
	}
}
