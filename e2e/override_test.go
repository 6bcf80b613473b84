package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/weir/weir/internal/testkit/redistest"
)

const (
	supportPolicy = `identify: {sources: [{api_key: {header: X-API-Key, file: %q}}]}
plans: [free, pro]
routes: {login: POST /login}
limits:
  api: {except: [login], rate: 3/h, algorithm: sliding_log, block_for: 30min, plans: {pro: {rate: 100/h}}}
  all: {per: global, rate: 5000/h, algorithm: sliding_log}
  login: {routes: [login], per: body.email, rate: 2/h, algorithm: sliding_log, block_for: 30min}
`
	supportKeys = "key,tenant,plan\nsecret-of-acme,acme,free\nsecret-of-globex,globex,free\n"
)

// support is a proxy with a key file, and its dashboard.
type support struct {
	*instance
	*tab
	t    *testing.T
	keys string
}

func startSupport(t *testing.T, flags ...string) *support {
	t.Helper()
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(upstream.Close)
	s := &support{t: t, keys: filepath.Join(t.TempDir(), "keys.csv")}
	must(t, os.WriteFile(s.keys, []byte(supportKeys), 0o600))
	s.instance = serve(t, fmt.Sprintf(supportPolicy, s.keys), "", append(flags, "--upstream", upstream.URL)...)
	s.tab = openTab(t, s.admin)
	s.Await("#no-overrides", "There are none")
	return s
}

// post sends n requests through the proxy, and returns how many were allowed.
func (s *support) post(n int, path, key, body string) (allowed int) {
	s.t.Helper()
	for range n {
		request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.url+path, strings.NewReader(body))
		must(s.t, err)
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("X-API-Key", key)
		response, err := http.DefaultClient.Do(request)
		must(s.t, err)
		must(s.t, response.Body.Close())
		if response.StatusCode == http.StatusOK {
			allowed++
		}
	}
	return allowed
}

// operate runs a command against the instance, and returns its output.
func (s *support) operate(line string) string {
	s.t.Helper()
	output, err := command(s.t, append(strings.Fields(line), "--admin", s.admin)...).Output()
	must(s.t, err)
	return string(output)
}

func (s *support) lookUp(subject string) {
	s.t.Helper()
	s.Fill("#lookup input", subject+"\r")
}

func (s *support) fillOverride(subject, rate, lasts string) {
	s.t.Helper()
	s.Fill("#override [name=subject]", subject)
	s.Fill("#override [name=rate]", rate)
	s.Fill("#override [name=reason]", "a ticket")
	s.Fill("#override [name=lasts]", lasts)
}

const setAcme = "override set --limit api --subject tenant=acme --reason deal --rate "

func TestOverridesOfAnyLengthStackAndADoubleClickSetsOne(t *testing.T) {
	s := startSupport(t)
	s.fillOverride("acme", "100/h", "")
	s.Do(chromedp.DoubleClick(chromedp.CSS("#override .primary")))
	s.Click("#override .primary")
	s.Await("#override-result", `^For tenant=acme, api is now 100/h.$`)
	s.Click("#override .primary") // a second click that comes after the answer
	s.fillOverride("acme", "500/h", "soon\r")
	s.Await("#override-result", `"soon" is not a duration`)
	s.Fill("#override [name=lasts]", "2 days\r")
	s.Await("#overrides tbody", `api 500/h In force until \d.* api 100/h Covered by another until removed`)
	equal(t, "audit entries", strings.Count(s.operate("override log"), "a ticket"), 2)

	var list struct {
		Overrides []struct{ Created, Expires time.Time }
	}
	must(t, json.Unmarshal([]byte(s.operate("override list --json")), &list))
	equal(t, "how long it lasts", list.Overrides[0].Expires.Sub(list.Overrides[0].Created).Round(time.Hour), 48*time.Hour)

	s.Fill("#override [name=rate]", "1/h")
	s.Fill("#override [name=lasts]", "\r")
	s.Await("#override-result", `is not in force. For tenant=acme, api is 500/h until \d`)
	s.Await("#overrides tbody", `api 1/h below the free plan Covered`)
	checkLooks(t, s.tab)
	s.Click("#overrides button")
	s.Await("#question-detail", `500/h until`)
	s.Click("#confirm")
	s.Await("#overrides tbody", `^tenant=acme a ticket api 1/h below the free plan In force until removed Remove$`)
	s.Await("#override-result", `api is now 1/h`)
}

func TestUnknownCustomerNeedsASecondStepAndAKeyIsRefused(t *testing.T) {
	s := startSupport(t)
	s.lookUp("Acme")
	s.Await("#usage-result", `^No such subject is known: tenant=Acme. Did you mean tenant=acme\?$`)
	s.fillOverride("secret-of-acme", "9/h", "1h\r")
	s.Await("#override-result", `API key.*as tenant=acme`)
	equal(t, "a key can be forced", evaluate[bool](s.tab, `anyway.checkVisibility()`), false)
	s.Fill("#override [name=subject]", "Acme\r")
	s.Await("#override-result", `Did you mean tenant=acme\?`)
	equal(t, "the audit trail", s.operate("override log"), "")
	s.Click("#anyway")
	s.Await("#overrides tbody", `^tenant=Acme `)
}

func TestFormAndPlanFollowTheCustomer(t *testing.T) {
	s := startSupport(t)
	s.post(4, "/", "secret-of-acme", "")
	s.Click("#callers button")
	s.Await("#usage-result", `^tenant=acme, on the free plan$`)
	s.Await("#usage tbody", ` all shared with other callers 3 of 5,000 \d+ min$`)
	equal(t, "the form's customer", s.Value("#override [name=subject]"), "tenant=acme")

	must(t, os.WriteFile(s.keys, []byte(strings.Replace(supportKeys, "acme,free", "acme,pro", 1)), 0o600))
	s.Click("#lookup button")
	s.Await("#usage-result", `^tenant=acme, on the pro plan$`)
	s.Click("#callers button") // whose row still has the plan of the refusal
	s.Await("#usage tbody", `3 of 100 `)

	s.lookUp("globex")
	s.Await("#usage-result", `^tenant=globex, `)
	equal(t, "the form's customer", s.Value("#override [name=subject]"), "tenant=globex")
}

func TestBlockIsShownAndLifted(t *testing.T) {
	s := startSupport(t)
	equal(t, "allowed", s.post(10, "/", "secret-of-acme", ""), 3)
	s.Click("#callers button")
	s.fillOverride("acme", "1000/h", "1h\r")
	s.Await("#usage tbody", `^api overridden Blocked until \d.* 3 of 1,000 .* Lift the block Reset all `)
	checkLooks(t, s.tab)
	s.Click("#usage button")
	s.Await("#question-title", `^Lift the block: api for tenant=acme\?$`)
	s.Press("upgraded\r")
	s.Await("#usage tbody", `^api overridden 3 of 1,000 \d+ min Reset all `)
	equal(t, "allowed once it is lifted", s.post(5, "/", "secret-of-acme", ""), 5)
}

func TestCallerRefusedByABodyValueIsShownAndReset(t *testing.T) {
	s := startSupport(t)
	const login = `{"email": "Ann@example.com"}`
	equal(t, "allowed", s.post(3, "/login", "", login), 2)
	s.Await("#callers tbody", `^ip=127.0.0.1,body.email=#[\w-]{22} anonymous login 1$`)
	s.Click("#callers button")
	s.Await("#usage tbody", ` login Blocked until .* 2 of 2 `)
	equal(t, "limits on offer", evaluate[string](s.tab, `override.elements.limit.textContent`), "api")
	s.Click(`#usage [aria-label^="Reset: login"]`)
	s.Click("#confirm")
	s.Await("#usage tbody", ` login 0 of 2 `)
	equal(t, "allowed after the reset", s.post(2, "/login", "", login), 2)
	if log := s.operate("override log --subject body.email=ann@example.com"); !strings.Contains(log, "reset") {
		t.Errorf("the trail is %q", log)
	}
}

func TestPageSaysWhenAnOverrideEndsOrIsNotKnown(t *testing.T) {
	redis := redistest.Start(t)
	s := startSupport(t, "--store", redis.URL(), "--store-timeout", "5s")
	s.fillOverride("acme", "6000/h", "2s\r")
	s.Await("#override-result",
		`^That override has ended or was changed. For tenant=acme, no override of api is in force.$`)
	s.Await("#no-overrides", "There are none")

	redis.Kill() // and no request comes
	s.Await("#store", "Redis is not answering")
	s.Await("#no-overrides", "is not known")

	late := serve(t, shopPolicy, "", "--store", redis.URL())
	s.Do(chromedp.Navigate(late.admin))
	s.Await("#alert", "has yet to read the overrides")
	s.Await("#no-overrides", "^Whether there are any is not known.$")
}

func TestRemovalStopsWhenTheOverrideHasChanged(t *testing.T) {
	s := startSupport(t)
	s.fillOverride("acme", "100/h", "\r")
	s.Click("#overrides button")
	s.Await("#question-detail", "100/h")
	s.operate(setAcme + "200/h")
	s.Press("\r")
	s.Await("#question-result",
		`^This override has changed or ended. Nothing was removed. There is now: 200/h until removed.$`)
	s.Click("#cancel")

	s.Click("#overrides button")
	s.Await("#question-detail", "200/h")
	s.Click("#question input[name=reason]")
	s.operate(setAcme + "300/h --expires 1h")
	s.Press("\r")
	s.Await("#question-result", `overrides have changed.* There is now: 300/h until .*; 200/h until removed.$`)
	equal(t, "removals", strings.Count(s.operate("override log"), "remove"), 0)
}

func TestRemovalStopsHoweverTheChangeIsNoticed(t *testing.T) {
	const (
		remove  = `document.querySelector("#overrides button").click();`
		confirm = `document.querySelector("#confirm").click();`
		frame   = `await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));`
	)
	s := startSupport(t)
	s.fillOverride("acme", "100/h", "\r")
	s.Await("#overrides tbody", "100/h")
	s.Click("#pause")
	// Each script forces an order of events that a person would meet only by chance.
	for i, race := range []struct{ noticed, script string }{
		{"just before confirming", remove + `await refreshOverrides();` + confirm},
		{"by a reading that overtakes the confirmation's", remove + confirm + `refreshOverrides();`},
		{"in a question that was cancelled and asked again", remove + `cancel.click();` + remove + frame + confirm},
	} {
		rate := fmt.Sprintf("%d00/h", i+2)
		s.operate(fmt.Sprintf("%s%s --expires %dh", setAcme, rate, 9-i))
		evaluate[bool](s.tab, `import("./dashboard/overrides.js").then(async ({refreshOverrides}) => {`+
			race.script+`return true})`)
		s.Await("#question-result", `overrides have changed. Nothing was removed. There is now: `+rate)
		disabled := evaluate[bool](s.tab, `document.querySelector("#confirm").disabled`)
		equal(t, "Remove is disabled by a change noticed "+race.noticed, disabled, true)
		s.Click("#cancel")
	}
	equal(t, "removals", strings.Count(s.operate("override log"), "remove"), 0)
}

func TestStorePanelTellsOfALoss(t *testing.T) {
	redis := redistest.Start(t)
	weir := serve(t, shopPolicy, "", "--store", redis.URL(), "--store-timeout", "5s")
	page := openTab(t, weir.admin)
	weir.send(2, "acme", "pro")
	page.Await("#facts", `Writes waiting for Redis 0 `)
	redis.Kill()
	weir.send(2, "acme", "pro")
	page.Await("#facts", `Writes waiting for Redis [1-9]`)
	redis.Restart()
	page.Await("#loss", `^Redis lost data on \d+ \w+ \d{4}, \d\d:\d\d. This instance put back [1-9]\d* counts?.$`)
	page.Await("#alert", "^Redis lost data")
	checkLooks(t, page)
}
