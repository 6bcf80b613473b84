package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/web/problem"
)

func (c *serveCommand) hasLimits() bool {
	return c.limit != nil || c.policy != "" || c.envoyConfig != ""
}

// readSettings checks the flags against each other, and reads the files that they name, but for the policy.
// It has an entry for each step, which is nil if that went well.
//
// Both serve and check call it, so a step must not listen, dial, write or leave anything running.
func (c *serveCommand) readSettings() []error {
	return []error{
		c.checkRegions(), c.checkStore(), c.checkDatabase(), c.readTLS(), c.readTokens(),
		c.readUpstreamCA(), c.readUpstreamKey(),
		blame(c.flags, "data", checkFolder(c.data)),
		c.checkDegradedLog(), c.checkAccessLog(),
		blame(c.flags, "max-connections", c.server.CheckMaxConnections(c.grpc != "")),
	}
}

func (c *serveCommand) checkStore() error {
	if c.store == "" || len(c.redis.Peers) > 0 && c.redis.Region == "" { // checkRegions tells of that
		return nil
	}
	return c.blameStore(redis.Check(c.store, c.redis))
}

func (c *serveCommand) blameStore(err error) error {
	if _, inPeer := errors.AsType[redis.PeerError](err); inPeer {
		return blame(c.flags, "peer", err)
	}
	return blame(c.flags, "store", err)
}

func (c *serveCommand) checkDatabase() error {
	switch {
	case c.database == "":
		return nil
	case c.store == "":
		return fmt.Errorf("%s needs --store, since instances that share a record must share their counts; "+
			"for one instance, give --data", origin(c.flags, "database"))
	}
	return blame(c.flags, "database", database.CheckURL(c.database))
}

func (c *serveCommand) readTokens() (err error) {
	if c.tokenFile == "" {
		return nil
	}
	if c.tokens, err = problem.OpenTokenFile(c.tokenFile, c.server.Log); err != nil {
		return blame(c.flags, "token-file", err)
	}
	c.server.Guard = c.server.Guard.WithFile(c.tokens)
	return nil
}

func (c *serveCommand) checkDegradedLog() error {
	if c.store == "" || c.degradedLog == "" {
		return nil
	}
	return blame(c.flags, "degraded-log", checkLogFile(c.degradedLog))
}

func (c *serveCommand) checkAccessLog() error {
	if c.accessLog == "" || c.accessLog == "-" {
		return nil
	}
	return blame(c.flags, "access-log", checkLogFile(c.accessLog))
}

// checkFolder says why path could not be a folder. One that is not there yet will be made.
func checkFolder(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && !info.IsDir():
		return fmt.Errorf("cannot have the data directory at %s, which is a file", printable(path))
	}
	return err
}

// checkLogFile says why no log could be written at path.
func checkLogFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, folderErr := os.Stat(filepath.Dir(path)); folderErr == nil {
			return nil
		}
	case err == nil && info.IsDir():
		return fmt.Errorf("%s is a directory; name a file", printable(path))
	}
	return err
}

// openError says that a listener needs a token.
type openError struct{ error }

// checkGuards refuses the listeners that are open to callers whom they cannot trust. Without --grpc, grpc is nil.
func (c *serveCommand) checkGuards(public, admin, grpc net.Addr) (errs []error) {
	s := &c.server
	refuse := func(flag, address, reason string) {
		if c.tokenFile == "" { // one that cannot be read has been reported
			err := openError{fmt.Errorf("%s is open to other machines, and %s", address, reason)}
			errs = append(errs, blame(c.flags, flag, err))
		}
	}
	if grpc != nil && !s.Guard.Suffices(grpc) {
		refuse("grpc", c.grpc, "the rate limit service believes its callers; "+
			"set --token or WEIR_TOKEN, and have Envoy send it as x-weir-token in initial_metadata")
	}
	if !s.IsProxy() && !s.Guard.Suffices(public) {
		refuse("listen", c.listen, "the decision service believes its callers; "+
			"set --token or WEIR_TOKEN, or for a proxy --upstream")
	}
	if !s.Guard.Suffices(admin) {
		refuse("admin", c.admin, "the admin API can change limits; "+
			"set --token or WEIR_TOKEN, which /healthz and /readyz do not ask for")
	}
	return errs
}
