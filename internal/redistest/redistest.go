// Package redistest gives a test a real Redis server of its own, and ways to break it.
package redistest

import (
	"context"
	"crypto/tls"
	"net"
	"os/exec"
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/weir/weir/internal/testenv"
)

// Server is a redis-server on a loopback port. It saves nothing, and ends with its test.
type Server struct {
	t         testenv.TB
	program   string
	dir       string
	addr      string
	args      []string
	clientTLS *tls.Config
	process   *testenv.Process
}

// Start starts a server with extraArgs on its command line, and waits until it answers.
// It tells that from the log, so extraArgs must leave the log as it is.
func Start(t testenv.TB, extraArgs ...string) *Server {
	t.Helper()
	return start(t, nil, extraArgs)
}

func start(t testenv.TB, clientTLS *tls.Config, args []string) *Server {
	t.Helper()
	s := &Server{t: t, program: testenv.Program(t, "redis-server"), dir: t.TempDir(), args: args, clientTLS: clientTLS}
	for attempt := 1; ; attempt++ {
		s.addr = testenv.FreeAddr(t)
		err := s.launch()
		if err == nil {
			return s
		}
		// Another test may have picked the same port meanwhile.
		if attempt == 5 || !strings.Contains(err.Error(), "already in use") {
			t.Fatalf("%v", err)
		}
	}
}

func (s *Server) launch() error {
	host, port, _ := net.SplitHostPort(s.addr)
	args := []string{"--port", port}
	if s.clientTLS != nil {
		args = []string{"--port", "0", "--tls-port", port}
	}
	args = append(args, "--bind", host, "--dir", s.dir, "--save", "", "--appendonly", "no")
	s.process = testenv.Start(s.t, exec.Command(s.program, append(args, s.args...)...))
	return s.process.AwaitOutput("Ready to accept connections")
}

// Addr returns the server's host:port.
func (s *Server) Addr() string { return s.addr }

// URL returns the server's redis:// or rediss:// URL, with no user or password.
func (s *Server) URL() string {
	if s.clientTLS != nil {
		return "rediss://" + s.addr
	}
	return "redis://" + s.addr
}

// Pause freezes the server: connections stay open and nothing answers.
func (s *Server) Pause() { s.process.Pause() }

// Resume undoes [Server.Pause]. The server then runs what was sent meanwhile.
func (s *Server) Resume() { s.process.Resume() }

// Kill ends the server at once, so that connections are refused.
func (s *Server) Kill() { s.process.Kill() }

// Restart kills the server if it runs, and starts one with no data or scripts on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if err := s.launch(); err != nil {
		s.t.Fatalf("%v", err)
	}
}

// Do runs one command on a connection of its own, with the password of --requirepass if there is one.
func (s *Server) Do(args ...string) rueidis.RedisResult {
	option := rueidis.ClientOption{
		InitAddress:       []string{s.addr},
		TLSConfig:         s.clientTLS,
		ForceSingleClient: true,
		DisableCache:      true,
		DisableRetry:      true,
		PipelineMultiplex: -1,
		ClientSetInfo:     rueidis.DisableClientSetInfo,
	}
	if i := slices.Index(s.args, "--requirepass"); i >= 0 {
		option.Password = s.args[i+1]
	}
	client, err := rueidis.NewClient(option)
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return rueidis.NewErrorResult(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	return client.Do(ctx, client.B().Arbitrary(args...).Build())
}
