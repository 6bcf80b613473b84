package gate_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/gate"
)

const schema = `
type Query { books(first: Int): BookConnection }
type BookConnection { nodes: [Book] pageInfo: PageInfo }
type PageInfo { hasNextPage: Boolean }
type Book { title: String }`

func startGraphQL(t *testing.T, settings string, proxied bool) *api {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "schema.graphql"), schema)
	write(t, filepath.Join(dir, "weir.yaml"), `
routes: {graphql: {match: /graphql, graphql: {schema: schema.graphql, `+settings+`}}}
limits: {points: {routes: graphql, cost: graphql, rate: 10/s, burst: 100}}`)
	var upstream http.Handler = twoBooks
	if proxied {
		upstream = proxyTo(t, twoBooks)
	}
	return load(t, upstream, filepath.Join(dir, "weir.yaml"))
}

var twoBooks = model(`{"data":{"books":{"nodes":[{"title":"a"},{"title":"b"}]}},"extensions":{"own":1}}`)

func books(first int) (line, header string) {
	line = fmt.Sprintf(`POST /graphql {"query":"{books(first:%d){nodes{title}}}"}`, first)
	return line, "Content-Type: application/json"
}

type costs struct {
	Requested int64  `json:"requestedQueryCost"`
	Actual    *int64 `json:"actualQueryCost"`
	Status    struct {
		Maximum   float64 `json:"maximumAvailable"`
		Available float64 `json:"currentlyAvailable"`
		Restore   float64 `json:"restoreRate"`
	} `json:"throttleStatus"`
}

func (r reply) costs() costs {
	r.t.Helper()
	var body struct {
		Extensions struct {
			Cost costs `json:"cost"`
		} `json:"extensions"`
	}
	must(r.t, json.Unmarshal([]byte(r.body), &body))
	return body.Extensions.Cost
}

func TestQueryIsChargedItsPriceAndRefundedToWhatCameBack(t *testing.T) {
	for _, proxied := range []bool{false, true} {
		a := startGraphQL(t, "report_cost: true", proxied)
		line, asJSON := books(2)
		two := a.want(200, line, asJSON).costs()
		line, _ = books(50)
		fifty := a.want(200, line, asJSON).says(`"own":1`).costs()
		if fifty.Requested != two.Requested+48 || *fifty.Actual != two.Requested || fifty.Status.Restore != 10 ||
			fifty.Status.Available != float64(100-2*two.Requested) {
			t.Errorf("two books cost %+v, and two of fifty %+v", two, fifty)
		}
		a.comesTo(2 * two.Requested)

		line, _ = books(97)
		refused := a.want(429, line, asJSON).has("Content-Type: application/json", "Retry-After: 1").says(`"errors"`)
		if c := refused.costs(); c.Actual != nil || c.Status.Available != fifty.Status.Available {
			t.Errorf("the refusal reports %+v", c)
		}
	}
}

func TestCompressedAnswerIsPricedAndPassedAsItIs(t *testing.T) {
	a := startGraphQL(t, "model: fields", true)
	line, asJSON := books(2)
	var left int64
	_, _ = fmt.Sscan(a.want(200, line, asJSON).header.Get("X-RateLimit-Remaining"), &left)
	line, _ = books(50)
	a.want(200, line, asJSON, "Accept-Encoding: gzip").has("Content-Encoding: gzip")
	a.comesTo(2 * (100 - left))
}

func TestWrongQueryGetsGraphQLErrorsAndCostsNothing(t *testing.T) {
	a := startGraphQL(t, "max_cost: 20", false)
	for first, code := range map[int]string{-1: `"errors"`, 30: "cost_exceeds_limit"} {
		line, asJSON := books(first)
		a.want(400, line, asJSON).says(`"errors"`).says(code)
	}
	line, asJSON := books(1)
	a.want(400, line+strings.Repeat(" ", 1<<20), asJSON).says(`"errors"`).says("query_too_large")
	a.want(400, line, asJSON, "Content-Encoding: gzip").says("unpriceable_request")
	a.want(400, line, asJSON+"; charset=utf-16").says("unpriceable_request")
	a.comesTo(0)
}

func TestFaultsOfAGraphQLRouteArePlaced(t *testing.T) {
	for policy, want := range map[string]string{
		"routes: {g: {match: /g, graphql: {schema: none.graphql}}}\nlimits: {a: {rate: 1/s}}": "policy:1:43: schema:",
		"routes: {g: /g}\nlimits: {a: {rate: 1/s, routes: g, cost: graphql}}":                 `a schema on the route "g"`,
	} {
		if _, err := gate.Parse([]byte(policy)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
