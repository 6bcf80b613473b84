package probe

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

const nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {}
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  limit_req_zone $binary_remote_addr$uri zone=api:1m rate=1r/m;
  server {
    listen %s;
    location /bare { limit_req zone=api; empty_gif; }
    location /burst { limit_req zone=api burst=9 nodelay; limit_req_status 429; empty_gif; }
  }
}`

func startNginx(t *testing.T) string {
	t.Helper()
	dir, address := t.TempDir(), testenv.FreeAddr(t)
	file := filepath.Join(dir, "nginx.conf")
	if err := os.WriteFile(file, fmt.Appendf(nil, nginxConfig, address), 0o600); err != nil {
		t.Fatal(err)
	}
	testenv.Start(t, exec.Command(testenv.Program(t, "nginx"), "-p", dir, "-c", file, "-e", "stderr"))
	testenv.Eventually(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

func TestRealNginx(t *testing.T) {
	first, second := startNginx(t), startNginx(t)
	for _, c := range []struct {
		path, limit string
		two         bool
		admitted    int
		want        string
	}{
		{"/bare", "", false, 1, "headers-missing retry-after-missing"},
		{"/burst/1", "rate: 1/min, burst: 10", false, 10, "headers-missing retry-after-missing"},
		{"/burst/2", "rate: 1/min, burst: 20", false, 10, "drift headers-missing retry-after-missing"},
		{"/burst/3", "", true, 10, "headers-missing not-global retry-after-missing"},
	} {
		probe := config(&url.URL{Scheme: "http", Host: first, Path: c.path})
		if c.two {
			probe.Second = &url.URL{Scheme: "http", Host: second, Path: c.path}
		}
		if c.limit != "" {
			probe.Expected = (&rig{T: t}).expect("limits: {api: {" + c.limit + "}}")
		}
		report, err := Run(t.Context(), probe)
		if wantRules(t, report, c.want); err != nil || report.Admitted != c.admitted {
			t.Errorf("%s: %+v, %v", c.path, report, err)
		}
	}
}
