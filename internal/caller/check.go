package caller

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/clientip"
	"github.com/weir/weir/internal/web/request"
)

// Check is [New] for a policy that is only checked: it reads the same files and variables, and asks no server.
// Only key files and trusted headers then verify callers, since other sources need a server or today's date.
// Each error passes through excuse, which returns nil for one that should not count.
func Check(p *policy.Policy, logger *slog.Logger, excuse func(error) error) (*Identifier, error) {
	i := &Identifier{common: newCommon(logger, time.Now), plans: newPlanCheck(p)}
	i.offline = true
	var errs []error
	for _, wanted := range p.Identify.Sources {
		s, err := i.open(wanted, nil)
		errs = append(errs, excuse(err))
		if err == nil && (wanted.ReadsKeyFile() || wanted.Headers != nil) {
			i.sources = append(i.sources, opened{source: s, config: wanted})
			continue
		}
		alone := policy.Identify{Sources: []policy.IdentitySource{wanted}}
		i.sources = append(i.sources, opened{source: unasked(alone.CredentialHeaders())})
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return i, i.checkKeyFiles(nil)
}

// unasked stands for a source that reads these headers. It can neither verify nor reject what they hold.
type unasked []string

func (u unasked) identify(_ context.Context, h http.Header, _ clientip.Client) (*request.Caller, error) {
	for _, name := range u {
		if h.Get(name) != "" {
			return nil, ErrUnavailable
		}
	}
	return nil, nil
}

func (unasked) close() {}

// unsetError is a variable that has no value. As with a file that is not there, it is [fs.ErrNotExist].
type unsetError struct{ name string }

func (e unsetError) Error() string { return "the environment variable " + e.name + " has no value" }

func (unsetError) Is(target error) bool { return target == fs.ErrNotExist }
