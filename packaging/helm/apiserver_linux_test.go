package helm_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit/testenv"
)

const (
	clusterToken = "cluster-token"
	dryRun       = "?dryRun=All&fieldValidation=Strict"
	kubeconfig   = `
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`
)

// apiServer is a real kube-apiserver on loopback. It has no nodes and no controllers.
type apiServer struct {
	url        string
	kubeconfig string
	client     *http.Client
}

func startAPIServer(t *testing.T) *apiServer {
	t.Helper()
	dir := t.TempDir()
	etcd := testenv.FreeAddr(t)
	peer := "http://" + testenv.FreeAddr(t)
	testenv.Start(t, exec.Command(testenv.Program(t, "etcd"), "--data-dir", filepath.Join(dir, "etcd"),
		"--listen-client-urls", "http://"+etcd, "--advertise-client-urls", "http://"+etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer,
	)).AwaitListener(etcd)

	addr := testenv.FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	cert := testenv.NewCertificate(t, "kubernetes")
	process := testenv.Start(t, exec.Command(testenv.Program(t, "kube-apiserver"), "--etcd-servers", "http://"+etcd,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--tls-cert-file", cert.File, "--tls-private-key-file", cert.KeyFile,
		"--token-auth-file", writeFile(t, filepath.Join(dir, "tokens"), clusterToken+",test,test,system:masters\n"),
		"--service-account-issuer", "https://"+addr, "--service-account-key-file", cert.File,
		"--service-account-signing-key-file", cert.KeyFile, "--service-cluster-ip-range", "192.0.2.0/24",
		"--disable-admission-plugins", "ServiceAccount", // no controller makes the default account
	))
	s := &apiServer{
		url:    "https://" + addr,
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: cert.Roots}}},
	}
	s.kubeconfig = writeFile(t, filepath.Join(dir, "kubeconfig"), fmt.Sprintf(kubeconfig, s.url, cert.File, clusterToken))
	process.AwaitListener(addr)
	s.await(t, "/readyz")
	return s
}

func (s *apiServer) call(t *testing.T, method, path, body string) answer {
	t.Helper()
	return send(t, s.client, method, s.url+path, body, "Authorization: Bearer "+clusterToken,
		"Content-Type: application/yaml")
}

// await waits until a path is served. On a busy machine the server takes longer than most to start.
func (s *apiServer) await(t *testing.T, path string) {
	t.Helper()
	deadline := time.Now().Add(5 * testenv.Patience)
	for s.call(t, http.MethodGet, path, "").status != http.StatusOK {
		if time.Now().After(deadline) {
			t.Fatalf("%s is not served: %v", path, s.call(t, http.MethodGet, path, ""))
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// create fails the test unless the server takes the object with no warning.
func (s *apiServer) create(t *testing.T, path, object string) {
	t.Helper()
	got := s.call(t, http.MethodPost, path, object)
	if got.status != http.StatusCreated || got.header.Get("Warning") != "" {
		t.Errorf("%s: %d %q\n%.2000s", path, got.status, got.header["Warning"], got.body)
	}
}

// collection returns the path at which the objects of a kind are made.
func (m manifests) collection(t *testing.T, kind string) string {
	t.Helper()
	group := fmt.Sprint("/apis/", m.field(t, kind+".apiVersion"))
	if group == "/apis/v1" {
		group = "/api/v1"
	}
	plural := strings.NewReplacer("Policys", "Policies", "Proxys", "Proxies", "Ingresss", "Ingresses").Replace(kind + "s")
	return group + "/namespaces/default/" + strings.ToLower(plural)
}

func (s *apiServer) validate(t *testing.T, m manifests) {
	t.Helper()
	for kind := range m {
		s.await(t, m.collection(t, kind))
		s.create(t, m.collection(t, kind)+dryRun, toYAML(t, m.field(t, kind)))
	}
}

func TestOnAnAPIServer(t *testing.T) {
	definitions, _ := filepath.Glob(filepath.Join(testenv.Root(t), ".tools", "gateway-crds", "*.yaml"))
	if len(definitions) == 0 {
		testenv.Missing(t, "gateway-crds")
	}
	s := startAPIServer(t)

	t.Run("releases", func(t *testing.T) {
		s.create(t, "/api/v1/namespaces",
			"metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}")
		for _, values := range releases(t) {
			rendered := render(t, values)
			s.validate(t, rendered)
			s.create(t, "/api/v1/namespaces/strict/pods"+dryRun, toYAML(t, map[string]any{
				"metadata": map[string]any{"name": "weir"}, "spec": rendered.field(t, "Deployment.spec.template.spec"),
			}))
		}
	})

	t.Run("examples", func(t *testing.T) {
		for _, file := range definitions {
			got := s.call(t, http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", readFile(t, file))
			if got.status != http.StatusCreated {
				t.Fatalf("%s: %.2000s", file, got.body)
			}
		}
		files, _ := filepath.Glob(examples + "*/*.yaml")
		for _, file := range files {
			if filepath.Base(file) != "values.yaml" {
				s.validate(t, parseManifests(t, readFile(t, file)))
			}
		}
	})

	t.Run("a misspelt field is refused", func(t *testing.T) {
		route := parseManifests(t, readFile(t, examples+"envoy-gateway/gateway.yaml"))
		misspelt := strings.Replace(toYAML(t, route.field(t, "HTTPRoute")), "hostnames", "hostname", 1)
		got := s.call(t, http.MethodPost, route.collection(t, "HTTPRoute")+dryRun, misspelt)
		if got.status != http.StatusBadRequest || !strings.Contains(got.body, "unknown field") {
			t.Errorf("got %v", got)
		}
	})

	t.Run("a release moves to Redis and back", func(t *testing.T) {
		for _, values := range []string{"replicas: 1", "replicas: 3\n" + withStore, "replicas: 1"} {
			args := []string{"upgrade", "--install", "shop", "./weir", "--kubeconfig", s.kubeconfig}
			output, err := helm(t, args, proxy, values)
			if err != nil || !strings.Contains(output, "proxy is at shop-weir.default.svc:8080") {
				t.Fatalf("%s: %v\n%s", values, err, output)
			}
			claim := s.call(t, http.MethodGet, "/api/v1/namespaces/default/persistentvolumeclaims/shop-weir", "")
			if claim.status != http.StatusOK || strings.Contains(claim.body, "deletionTimestamp") {
				t.Errorf("%s: the volume's claim is gone: %v", values, claim)
			}
		}
	})
}
