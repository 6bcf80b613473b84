package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

var shopPolicy = `name: <i>Shop</i>
plans: {free: {weight: 1}, pro: {weight: 4}}
routes:
  health: {match: GET /healthz, exempt: true}
limits:
  api: {rate: 3/day, burst: 3, plans: {pro: {rate: 100/day, burst: 100}}}
  monthly: {quota: 1000/month, timezone: ` + testenv.NoonZone() + `}
  strict: {rate: 2/day, mode: shadow}
`

const markup = `<img src=x onerror="document.title='ran'"><b>&amp;</b>`

// tabTo presses Tab until the element has the focus.
func tabTo(t *testing.T, page *tab, selector string) {
	t.Helper()
	for range 30 {
		if evaluate[bool](page, "document.activeElement.matches(`"+selector+"`)") {
			return
		}
		page.Press("\t")
	}
	t.Fatalf("Tab does not reach %s", selector)
}

func TestOverrideByKeyboard(t *testing.T) {
	weir := serve(t, shopPolicy, "")
	subject := regexp.QuoteMeta("tenant=" + markup)
	page := openTab(t, weir.admin)
	page.Await("#no-callers", "Nobody was refused")
	weir.send(10, markup, "free")
	weir.send(4, strings.Repeat("w", 200), "free")
	weir.send(6, "acme", "pro")
	page.Await("#plans tbody", `^free 14 57.1% pro 6 0.0%$`)
	page.Await(".figures", `^Allowed 12 .* Refused 8 40.0% of requests Shadow would refuse 6 50.0% of those allowed$`)
	page.Await("#callers tbody", `^`+subject+` free api 7 tenant=w{128}… free api 1$`)
	page.Await("#shadows tbody", `^strict 12 50.0%$`)
	page.Await("#warned-callers tbody", `^tenant=acme pro strict 4 `)
	page.Await("h1", `^Weir <i>Shop</i>$`)
	page.Await("#reach", "This instance alone")
	page.Await("#closest tbody", `^tenant=<img.* api · free 3 of 3 `)
	listsItself := evaluate[bool](page, `document.querySelector("#instances").checkVisibility()`)
	equal(t, "a list of one instance", listsItself, false)

	tabTo(t, page, "#callers button")
	weir.send(20, "louder", "free") // its row goes above the one with the focus
	page.Await("#callers tbody", `^tenant=louder free api 17 `)
	page.Press("\r")
	page.Await("#usage-result", `^`+subject+`, on the free plan$`)
	page.Await("#usage tbody", `^api 3 of 3 .* monthly 3 of 1,000 .* strict shadow 2 of 2 `)

	tabTo(t, page, "#override [name=rate]")
	page.Press("8/day\t8\t\t<b>launch</b>\r")
	page.Await("#override-result", `^For `+subject+`, api is now 8/day, burst 8.$`)
	page.Await("#overrides tbody", `^`+subject+` <b>launch</b> api 8/day, burst 8 `)
	page.Await("#usage tbody", `^api overridden 3 of 8 `)
	equal(t, "allowed under the override", weir.send(10, markup, "free"), 5)
	page.Await("#usage tbody", `^api overridden 8 of 8 `)
	listed, err := command(t, "override", "list", "--json", "--admin", weir.admin).Output()
	must(t, err)
	var list struct{ Overrides []struct{ Expires time.Time } }
	must(t, json.Unmarshal(listed, &list))
	if left := time.Until(list.Overrides[0].Expires); (left - 24*time.Hour).Abs() > time.Minute {
		t.Errorf("an override for a day has %v left", left)
	}

	tabTo(t, page, "#period")
	page.Press(kb.ArrowDown + "\t\r")
	page.Await("#live", "Paused")
	page.Press("\r")
	page.Await("#since", "5 min ago")
	checkLooks(t, page)

	tabTo(t, page, "#overrides button")
	page.Press("\r")
	page.Await("#question-title", `api for `+subject)
	made := evaluate[int](page, `document.querySelectorAll("b, i, [src=x]").length`)
	equal(t, "elements made from text", made, 0)
	page.Press("over\r")
	page.Await("#no-overrides", "There are none")
	page.Await("#usage tbody", `^api 8 of 3 `)

	equal(t, "fetched from elsewhere", evaluate[[]string](page,
		`performance.getEntriesByType("resource").map(e => e.name).filter(url => !url.startsWith(origin))`), []string{})
	equal(t, "the console", page.Console(), "")
}

func checkLooks(t *testing.T, page *tab) {
	t.Helper()
	script, err := os.ReadFile("testdata/looks.js")
	if err != nil {
		t.Fatal(err)
	}
	backgrounds := map[string]bool{}
	for width, scheme := range map[int64]string{320: "light", 390: "dark", 1000: "dark", 1440: "light"} {
		page.Emulate(width, scheme)
		if faults := evaluate[[]string](page, string(script)); len(faults) > 0 {
			t.Errorf("%d pixels wide and %s: %q", width, scheme, faults)
		}
		backgrounds[evaluate[string](page, "getComputedStyle(document.body).backgroundColor")] = true
	}
	equal(t, "backgrounds", len(backgrounds), 2)
}

func TestWhenThingsGoWrong(t *testing.T) {
	redis := redistest.Start(t)
	weir := serve(t, shopPolicy, "secret", "--store", redis.URL(), "--store-timeout", "5s")
	page := openTab(t, weir.admin)

	page.Await("#sign-in", "needs its token")
	page.Press("guess\r")
	page.Await("#sign-in-result", "not this instance's token")
	page.Press("secret\r")
	page.Await("#store", "Redis is answering")
	page.Do(chromedp.Reload())
	page.Await("#reach", "The whole fleet")

	weir.send(2, "a,b", "free")
	page.Click("#lookup input")
	page.Press("a,b\r")
	page.Await("#usage tbody", `^api 2 of 3 `)

	weir.send(1, "acme", "pro")
	page.Fill("#override [name=subject]", "acme")
	page.Press("\tm\tlots\t\twhy\r") // m picks the monthly limit, which asks for a quota alone
	page.Await("#override-result", `"lots"`)
	page.Click("#override [name=unlimited]")
	page.Click("#override button")
	page.Await("#override-result", `^For tenant=acme, monthly is now unlimited.$`)

	must(t, os.WriteFile(weir.policy, []byte("limits: {api: {rat: 1/s}}"), 0o600))
	page.Await("#alert", `The policy failed to load.*"rat"`)

	redis.Kill()
	weir.send(20, "acme", "pro")
	page.Await("#store", "Redis is not answering")
	page.Await("#facts", `Decided without Redis [1-9]`)

	weir.Kill()
	page.Await("#alert", "Weir does not answer")
	page.Await("#live", "Not connected")
}
