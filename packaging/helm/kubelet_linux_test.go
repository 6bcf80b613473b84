package helm_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/testkit/testenv"
)

var (
	binary    string
	buildOnce sync.Once
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "weir-helm")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "weir")
	m.Run()
}

func weir(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	buildOnce.Do(func() { testenv.Build(t, ".", "./cmd/weir", binary) })
	cmd := exec.Command(binary, args...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	return cmd
}

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		ValueFrom   struct {
			Secret   *struct{ Name, Key string } `yaml:"secretKeyRef"`
			Resource *struct{}                   `yaml:"resourceFieldRef"`
		} `yaml:"valueFrom"`
	}
	EnvFrom []struct {
		Secret struct{ Name string } `yaml:"secretRef"`
	} `yaml:"envFrom"`
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name    string
		Path    string `yaml:"mountPath"`
		SubPath string `yaml:"subPath"`
	} `yaml:"volumeMounts"`
	Startup   probe `yaml:"startupProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Liveness  probe `yaml:"livenessProbe"`
}

type projection struct {
	ConfigMap *struct{ Name string } `yaml:"configMap"`
	Secret    *struct {
		Name  string
		Items []struct{ Key, Path string }
	}
}

type podSpec struct {
	Grace      int `yaml:"terminationGracePeriodSeconds"`
	Containers []container
	Volumes    []struct {
		Name      string
		Projected *struct{ Sources []projection }
		Claim     *struct{} `yaml:"persistentVolumeClaim"`
	}
}

// namespace is what a pod finds beside its release.
type namespace struct {
	secrets map[string]map[string]string
	claim   string // the directory that stands for the claimed volume
}

// pod is the real binary, run as a kubelet would run it, but that its ports and its volumes are moved.
type pod struct {
	*testenv.Process
	container
	spec  podSpec
	env   []string
	addrs map[string]string // by the port's name
	dirs  map[string]string // by the volume's name
}

func startPod(t *testing.T, release manifests, ns namespace) *pod {
	t.Helper()
	p := &pod{addrs: map[string]string{}, dirs: map[string]string{}}
	release.decode(t, "Deployment.spec.template.spec", &p.spec)
	p.container = p.spec.Containers[0]
	for _, volume := range p.spec.Volumes {
		p.dirs[volume.Name] = t.TempDir()
		if volume.Claim != nil && ns.claim != "" {
			p.dirs[volume.Name] = ns.claim
		}
	}
	p.syncVolumes(t, release, ns)

	var moves []string
	for _, mount := range p.Mounts {
		if mount.SubPath != "" {
			t.Fatalf("the kubelet would never update %s", mount.Path)
		}
		moves = append(moves, mount.Path, p.dirs[mount.Name])
	}
	for _, port := range p.Ports {
		p.addrs[port.Name] = testenv.FreeAddr(t)
		moves = append(moves, fmt.Sprint(":", port.Number), p.addrs[port.Name])
	}
	moved := strings.NewReplacer(moves...)
	p.env = p.variables(ns, moved)
	cmd := weir(t)
	for _, arg := range p.Args {
		cmd.Args = append(cmd.Args, moved.Replace(arg))
	}
	cmd.Env = append(cmd.Env, p.env...)
	cmd.Dir = t.TempDir()
	p.Process = testenv.Start(t, cmd)
	t.Cleanup(func() {
		if t.Failed() || strings.Contains(p.Output(), "DATA RACE") {
			t.Errorf("the pod wrote:\n%s", p.Output())
		}
	})
	p.AwaitListener(p.addrs[p.Startup.HTTPGet.Port])
	for _, probe := range []probe{p.Startup, p.Readiness, p.Liveness} {
		testenv.Eventually(t, probe.HTTPGet.Path, func() bool { return p.passes(t, probe) })
	}
	return p
}

func (c *container) variables(ns namespace, moved *strings.Replacer) (env []string) {
	for _, from := range c.EnvFrom {
		for name, value := range ns.secrets[from.Secret.Name] {
			env = append(env, name+"="+value)
		}
	}
	for _, variable := range c.Env {
		value := moved.Replace(variable.Value)
		if ref := variable.ValueFrom.Secret; ref != nil {
			value = ns.secrets[ref.Name][ref.Key]
		}
		if variable.ValueFrom.Resource != nil {
			value = fmt.Sprint(1 << 30)
		}
		env = append(env, variable.Name+"="+value)
	}
	return env
}

// syncVolumes brings the projected volumes up to date with the release's ConfigMap and the Secrets.
func (p *pod) syncVolumes(t *testing.T, release manifests, ns namespace) {
	t.Helper()
	for _, volume := range p.spec.Volumes {
		if volume.Projected == nil {
			continue
		}
		files := map[string]string{}
		for _, source := range volume.Projected.Sources {
			switch {
			case source.ConfigMap != nil:
				if source.ConfigMap.Name != release.field(t, "ConfigMap.metadata.name") {
					t.Fatalf("there is no ConfigMap %s", source.ConfigMap.Name)
				}
				release.decode(t, "ConfigMap.data", &files)
			case source.Secret.Items == nil:
				maps.Copy(files, ns.secrets[source.Secret.Name])
			default:
				for _, item := range source.Secret.Items {
					files[item.Path] = ns.secrets[source.Secret.Name][item.Key]
				}
			}
		}
		swapFiles(t, p.dirs[volume.Name], files)
	}
}

// swapFiles does as the kubelet's AtomicWriter. Each name is a link through ..data, and never changes. The files go
// into a new directory, to which ..data is moved by a rename, and the old directory is removed.
func swapFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	data := filepath.Join(dir, "..data")
	old, _ := filepath.EvalSymlinks(data) // there is none at first

	fresh, err := os.MkdirTemp(dir, "..version") //nolint:usetesting // it must lie beside the link, as in a volume
	must(t, err)
	for name, text := range files {
		must(t, os.Chmod(writeFile(t, filepath.Join(fresh, name), text), 0o440))
	}
	must(t, os.Symlink(filepath.Base(fresh), data+"_tmp"))
	must(t, os.Rename(data+"_tmp", data))
	for name := range files {
		top, _, _ := strings.Cut(name, "/")
		if err := os.Symlink(filepath.Join("..data", top), filepath.Join(dir, top)); !os.IsExist(err) {
			must(t, err)
		}
	}
	must(t, os.RemoveAll(old))
}

func (p *pod) passes(t *testing.T, probe probe) bool {
	t.Helper()
	return p.get(t, probe.HTTPGet.Port, probe.HTTPGet.Path).status == http.StatusOK
}

func (p *pod) get(t *testing.T, port, path string, headers ...string) answer {
	t.Helper()
	return send(t, plainClient, http.MethodGet, "http://"+p.addrs[port]+path, "", headers...)
}

type answer struct {
	status int
	header http.Header
	body   string
}

var plainClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testenv.Patience}

// send sends a request with headers such as "Name: value".
func send(t *testing.T, client *http.Client, method, url, body string, headers ...string) answer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response, err := client.Do(request)
	must(t, err)
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	must(t, err)
	return answer{response.StatusCode, response.Header, string(got)}
}
