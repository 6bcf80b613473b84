package e2e

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testkit/redistest"
)

func TestTheDashboardShowsTheFleet(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	flags := []string{"--store", redis.URL(), "--store-timeout", "5s", "--region", "eu", "--instance"}
	a := serve(t, shopPolicy, "", append(flags, "a")...)
	b := serve(t, shopPolicy, "", append(flags, markup)...)
	name := regexp.QuoteMeta(markup)
	a.send(5, "noisy", "free")
	b.send(5, "noisy", "free")
	b.send(60, "acme", "pro")
	page := openTab(t, a.admin)
	page.Await("#scope", `^The fleet in eu, 2 instances. Other regions are not shown.$`)
	page.Await(".figures", `^Allowed 63 .* Refused 7 `)
	page.Await("#callers tbody", `^tenant=noisy free api 7$`)
	page.Await("#instances tbody", `^`+name+` up .* Answering .* 65 requests .* a this one, .* 5 requests 40.0% refused$`)
	page.Await("#agreement", "Same policy and version")
	page.Await("#closest tbody", `^tenant=noisy api · free 3 of 3 .* tenant=acme monthly · pro 60 of 1,000 `)
	page.Click("#closest tr:nth-child(2) button")
	page.Await("#usage-result", `^tenant=acme, on the pro plan$`)

	must(t, os.WriteFile(a.policy, []byte("limits: {api: {rat: 1/s}}"), 0o600))
	must(t, os.WriteFile(b.policy, []byte(strings.Replace(shopPolicy, "1000/", "2000/", 1)), 0o600))
	page.Await("#agreement", `^Policies differ · 1 reload failed$`)
	checkLooks(t, page)
	equal(t, "elements made from text", evaluate[int](page, `document.querySelectorAll("b, i, [src=x]").length`), 0)

	b.Signal(syscall.SIGTERM)
	page.Await("#instances tbody", `^a this one`)
	page.Await(".figures", `^Allowed 63 `)
	equal(t, "the console", page.Console(), "")

	redis.Kill()
	page.Await("#scope", `^This instance alone \(a\)`)
	page.Await(".figures", `^Allowed 3 .* Refused 2 `)
}
