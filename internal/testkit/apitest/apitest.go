// Package apitest holds the decision service and the admin API to their OpenAPI description.
//
// A package's tests make every call through [Call], call [Compare] once, and have [Main] as their TestMain.
// The operations of one API are those with its tag.
package apitest

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/weir/weir/internal/front/openapi"
	"github.com/weir/weir/internal/web/problem"
)

// Document returns the description, parsed.
var Document = sync.OnceValue(func() *openapi3.T {
	document, err := openapi3.NewLoader().LoadFromData(openapi.Document)
	if err != nil {
		panic(err)
	}
	return document
})

// Operations returns those with the tag, each as "METHOD PATH", in order.
func Operations(tag string) (calls []string) {
	for path, item := range Document().Paths.Map() {
		for method, operation := range item.Operations() {
			if slices.Contains(operation.Tags, tag) {
				calls = append(calls, method+" "+path)
			}
		}
	}
	slices.Sort(calls)
	return calls
}

// outcome is an operation's success or its failure.
type outcome struct {
	call      string
	succeeded bool
}

// validated has each outcome that Call has met.
var validated sync.Map

// Call has the handler answer r. The answer must be as described, and so must a request that succeeds.
func Call(t *testing.T, handler http.Handler, r *http.Request) *httptest.ResponseRecorder {
	t.Helper()
	sent := r.Clone(r.Context()) // a handler may change the headers
	var body bytes.Buffer
	r.Body = io.NopCloser(io.TeeReader(r.Body, &body))
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)

	route, wildcards := routeOf(sent)
	if route == nil {
		return w
	}
	sent.Header.Set("Content-Type", "application/json") // Weir does not ask
	sent.Body = io.NopCloser(bytes.NewReader(bytes.TrimPrefix(body.Bytes(), []byte("\uFEFF"))))
	options := &openapi3filter.Options{
		IncludeResponseStatus: true, SkipSettingDefaults: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc,
	}
	asked := &openapi3filter.RequestValidationInput{Request: sent, PathParams: wildcards, Route: route, Options: options}
	met := outcome{route.Method + " " + route.Path, w.Code < http.StatusBadRequest}
	if met.succeeded {
		if err := openapi3filter.ValidateRequest(t.Context(), asked); err != nil {
			t.Errorf("%s took a request that is not as described: %v", met.call, err)
		}
	}
	answer := &openapi3filter.ResponseValidationInput{
		RequestValidationInput: asked, Status: w.Code, Header: w.Header(), Options: options,
	}
	if err := openapi3filter.ValidateResponse(t.Context(), answer.SetBodyBytes(w.Body.Bytes())); err != nil {
		t.Errorf("%s gave %d, which is not as described: %v", met.call, w.Code, err)
	}
	validated.Store(met, true)
	return w
}

// patterns has an expression for each path, with a group for each wildcard.
var patterns = sync.OnceValue(func() map[string]*regexp.Regexp {
	all := map[string]*regexp.Regexp{}
	for path := range Document().Paths.Map() {
		all[path] = regexp.MustCompile("^" + strings.NewReplacer("{", "(?P<", "}", ">[^/]+)").Replace(path) + "$")
	}
	return all
})

// routeOf returns nil for a path or method that is not described.
func routeOf(r *http.Request) (route *routers.Route, wildcards map[string]string) {
	for path, pattern := range patterns() {
		item := Document().Paths.Value(path)
		operation := item.Operations()[r.Method]
		values := pattern.FindStringSubmatch(r.URL.EscapedPath())
		if values == nil || operation == nil {
			continue
		}
		wildcards = map[string]string{}
		for i, name := range pattern.SubexpNames() {
			wildcards[name] = values[i]
		}
		return &routers.Route{Spec: Document(), Path: path, PathItem: item, Method: r.Method, Operation: operation}, wildcards
	}
	return nil, nil
}

// Compare fails unless the service has just the described paths, methods and fields, and serves the description.
// It must need no token.
func Compare(t *testing.T, service *problem.API, tag string) {
	t.Helper()
	send := func(method, target, body string) *httptest.ResponseRecorder {
		return Call(t, service, httptest.NewRequest(method, "http://localhost"+target, strings.NewReader(body)))
	}
	if !bytes.Equal(send(http.MethodGet, "/v1/openapi.yaml", "").Body.Bytes(), openapi.Document) {
		t.Error("/v1/openapi.yaml is not the description")
	}
	var served []string
	for path := range service.Paths {
		allowed := send(http.MethodTrace, path, "").Header().Get("Allow")
		if allowed == "" { // forward auth takes any method, and no fields
			served = append(served, http.MethodGet+" "+path)
			continue
		}
		for method := range strings.SplitSeq(allowed, ", ") {
			served = append(served, method+" "+path)
			target := path
			if method == http.MethodGet || method == http.MethodDelete {
				target += "?unknown=1"
			}
			taken := offeredFields(send(method, target, `{"unknown": 1}`).Body.String())
			if described := describedFields(method, path); !slices.Equal(taken, described) {
				t.Errorf("%s %s takes the fields %v, and is described with %v", method, path, taken, described)
			}
		}
	}
	slices.Sort(served)
	if described := Operations(tag); !slices.Equal(served, described) {
		t.Errorf("served are\n%q\nand described are\n%q", served, described)
	}
}

// offeredFields reads the fields that a call takes from its answer to an unknown one.
func offeredFields(answer string) []string {
	_, list, _ := strings.Cut(answer, "choose from ")
	list, _, _ = strings.Cut(list, ".")
	return slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(list, ",", "")))
}

func describedFields(method, path string) (names []string) {
	item := Document().Paths.Value(path)
	if item == nil || item.GetOperation(method) == nil {
		return nil
	}
	operation := item.GetOperation(method)
	for _, parameter := range operation.Parameters {
		names = append(names, parameter.Value.Name)
	}
	if body := operation.RequestBody; body != nil {
		names = slices.AppendSeq(names, maps.Keys(body.Value.Content.Get("application/json").Schema.Value.Properties))
	}
	slices.Sort(names)
	return names
}

// Main runs a package's tests, and fails unless they made each operation both succeed and fail.
// It asks that only of a whole run in CI, since anywhere else a test may have been skipped.
func Main(m *testing.M, tag string) {
	code := m.Run()
	given := func(name string) bool { return flag.Lookup(name).Value.String() != "" }
	if code != 0 || os.Getenv("CI") != "true" || testing.Short() ||
		slices.ContainsFunc([]string{"test.run", "test.skip", "test.list", "test.fuzz"}, given) {
		os.Exit(code)
	}
	for _, call := range Operations(tag) {
		for succeeded, verb := range map[bool]string{true: "succeed", false: "fail"} {
			if _, met := validated.Load(outcome{call, succeeded}); !met {
				fmt.Fprintf(os.Stderr, "FAIL: no test makes %s %s\n", call, verb)
				code = 1
			}
		}
	}
	os.Exit(code)
}
