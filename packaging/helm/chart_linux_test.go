// Package helm_test tests the Helm chart in weir, and examples/kubernetes.
//
// A real API server validates what the chart renders. In place of a kubelet, the tests lay out each pod's volumes and
// run the real binary with its arguments and variables.
package helm_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir/internal/testkit/testenv"
)

const (
	examples = "../../examples/kubernetes/"

	// least is what every release must be given, but for its mode.
	least = `
image: weir:test
secrets: {token: {name: weir}}
policy: "{identify: {trusted_proxies: []}, limits: {api: {rate: 2/day, per: ip}}}"
`
	proxy     = "upstream: http://api:3000"
	withStore = "secrets: {store: {name: weir}}"
)

// releases are values that go over least. Between them they take each branch of the templates.
func releases(t *testing.T) map[string]string {
	t.Helper()
	return map[string]string{
		"proxy":         proxy,
		"decisions":     "{mode: decisions, persistence: {storageClass: fast}}",
		"in-memory":     "{mode: envoy, persistence: {enabled: false}}",
		"everything":    readFile(t, "testdata/everything.yaml"),
		"ingress-nginx": readFile(t, examples+"ingress-nginx/values.yaml"),
		"envoy-gateway": readFile(t, examples+"envoy-gateway/values.yaml"),
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	must(t, err)
	return string(data)
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o700))
	must(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// helm runs a command with each of values over least. It has a home of its own, and so knows no cluster of the user's.
func helm(t *testing.T, args []string, values ...string) (string, error) {
	t.Helper()
	for _, text := range slices.Concat([]string{least}, values) {
		args = append(args, "--values", writeFile(t, filepath.Join(t.TempDir(), "values.yaml"), text))
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "helm"), args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// manifests are Kubernetes objects in YAML, by their kinds.
type manifests map[string]*yaml.Node

func render(t *testing.T, values ...string) manifests {
	t.Helper()
	output, err := helm(t, []string{"template", "weir", "./weir"}, values...)
	if err != nil {
		t.Fatalf("helm template: %v\n%s", err, output)
	}
	return parseManifests(t, output)
}

func parseManifests(t *testing.T, text string) manifests {
	t.Helper()
	all := manifests{}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		node := new(yaml.Node)
		err := decoder.Decode(node)
		if errors.Is(err, io.EOF) {
			return all
		}
		must(t, err)
		var object struct{ Kind string }
		must(t, node.Decode(&object))
		if all[object.Kind] != nil {
			t.Fatalf("there are two of the kind %q", object.Kind)
		}
		all[object.Kind] = node
	}
}

// field returns what is at a path such as Deployment.spec.replicas, or nil.
func (m manifests) field(t *testing.T, path string) any {
	t.Helper()
	keys := strings.Split(path, ".")
	if m[keys[0]] == nil {
		return nil
	}
	var value any
	must(t, m[keys[0]].Decode(&value))
	for _, key := range keys[1:] {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

// decode reads the field at a path into a value of Go's.
func (m manifests) decode(t *testing.T, path string, into any) {
	t.Helper()
	must(t, yaml.Unmarshal([]byte(toYAML(t, m.field(t, path))), into))
}

func toYAML(t *testing.T, value any) string {
	t.Helper()
	text, err := yaml.Marshal(value)
	must(t, err)
	return string(text)
}

func TestLint(t *testing.T) {
	for name, values := range releases(t) {
		// Lint only logs a template's refusal.
		output, err := helm(t, []string{"lint", "--strict", "./weir"}, values)
		if err != nil || strings.Contains(output, "funcMap fail") {
			t.Errorf("%s: %v\n%s", name, err, output)
		}
	}
}

func TestUnsafeValuesAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		`image: ""`:                                   "no image of Weir is published",
		`secrets: {token: {name: ""}}`:                "the admin port needs a token",
		`secrets: {token: hunter2}`:                   "/secrets/token",
		`policy: ""`:                                  "policy: give either",
		`policyConfigMap: mine`:                       "policy: give either",
		`policy: weir.yaml`:                           "--set-file",
		`policy: "limits: {api: {rate: 1/s}}"`:        "identify.trusted_proxies",
		`upstream: ""`:                                "the proxy needs the API's URL",
		`mode: envoy`:                                 "only the proxy takes upstream",
		`replicas: 2`:                                 "each replica would allow the whole of every limit",
		`replicas: null`:                              "each replica would allow the whole of every limit",
		`replicaCount: 2`:                             "replicaCount",
		`secrets: {database: {name: weir}}`:           "give secrets.store too",
		`extraArgs: [--store=redis://:hunter2@redis]`: "in place of --store, use secrets.store",
		`extraArgs: [--stop-delay, 1m]`:               "use stopDelaySeconds",
		`env: [{name: WEIR_TOKEN, value: hunter2}]`:   "use secrets.token",
		`env: [{name: WEIR_PEER, value: us=hunter2}]`: "with valueFrom",

		`{mode: decisions, upstream: "", service: {type: LoadBalancer}}`: "only the proxy may be opened",
		`{mode: envoy, upstream: "", service: {port: 8082}}`:             "choose another for HTTP",
	} {
		output, err := helm(t, []string{"template", "weir", "./weir"}, proxy, values)
		if err == nil || !strings.Contains(output, want) || strings.Contains(output, "hunter2") {
			t.Errorf("%s: want a refusal with %q and no secret, got %v\n%s", values, want, err, output)
		}
	}
}

func TestANewPolicyRestartsNoPod(t *testing.T) {
	before := render(t, "mode: decisions")
	after := render(t, "mode: decisions", `policy: "limits: {api: {rate: 9/s}}"`)
	if reflect.DeepEqual(before.field(t, "ConfigMap"), after.field(t, "ConfigMap")) {
		t.Error("the ConfigMap has not changed")
	}
	if !reflect.DeepEqual(before.field(t, "Deployment"), after.field(t, "Deployment")) {
		t.Error("the Deployment has changed")
	}
}

func TestWhatIsRendered(t *testing.T) {
	for values, fields := range map[string]map[string]string{
		proxy: {
			"Deployment.spec.strategy":                            "{type: Recreate}",
			"PersistentVolumeClaim.metadata.annotations":          "{helm.sh/resource-policy: keep}",
			"PodDisruptionBudget.spec.maxUnavailable":             "1",
			"PodDisruptionBudget.spec.unhealthyPodEvictionPolicy": "AlwaysAllow",
			"Service.spec.ports":                                  "[{name: http, port: 8080, targetPort: http}]",
		},
		releases(t)["everything"]: {
			"ConfigMap":                "null",
			"PersistentVolumeClaim":    "null",
			"Deployment.spec.replicas": "null",
			"Deployment.spec.strategy.rollingUpdate.maxUnavailable":   "0",
			"Deployment.spec.template.spec.securityContext.runAsUser": "null",
			"Service.spec.externalTrafficPolicy":                      "Local",
		},
	} {
		rendered := render(t, values)
		for path, text := range fields {
			var want any
			must(t, yaml.Unmarshal([]byte(text), &want))
			if got := rendered.field(t, path); !reflect.DeepEqual(got, want) {
				t.Errorf("%s is %v, want %v", path, got, want)
			}
		}
	}
}
