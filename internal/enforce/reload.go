package enforce

import (
	"cmp"
	"errors"
	"time"

	"github.com/weir/weir/internal/caller"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/textfile"
)

// Load puts the policy at path in force, and reloads it when it or a file that it names changes.
func Load(path string, c Config) (*Enforcer, error) {
	e := newEnforcer(c)
	e.path = path
	if err := e.load(); err != nil {
		return nil, err
	}
	if _, err := e.join(c); err != nil {
		return nil, err
	}
	go textfile.Watch(e.stop, e.stamps, func() { _ = e.Reload() }) // it logs the cause of an error
	return e, nil
}

// Reload reads the files again, and logs the outcome. After an error the old policy stays in force,
// but keys that were deleted from its key files are revoked all the same.
func (e *Enforcer) Reload() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return errors.New("the gate is closed")
	}
	if err := e.load(); err != nil {
		e.rereadCredentials()
		e.noteReload(err)
		e.logger.Error("policy not reloaded; the old one stays in force", "error", err)
		return err
	}
	e.logger.Info("policy reloaded", "limits", len(e.Policy().Limits), "policy", e.Policy().Digest)
	return nil
}

// rereadCredentials follows the files of the policy in force, which the refused one may not name. It needs mu.
func (e *Enforcer) rereadCredentials() {
	v := e.current.Load()
	for _, path := range caller.Files(v.policy.Identify) {
		e.watched = append(e.watched, textfile.StampOf(path))
	}
	v.identifier.Reread()
}

// Reloads is how the reading of the policy has gone.
type Reloads struct {
	Loaded time.Time // when the policy in force was read
	Failed int64
	Err    error // of the latest attempt
}

// Reloads does not wait for a reload that is under way.
func (e *Enforcer) Reloads() Reloads { return *cmp.Or(e.reloads.Load(), &Reloads{}) }

// noteReload needs mu.
func (e *Enforcer) noteReload(err error) {
	r := e.Reloads()
	r.Err = err
	if err == nil {
		r.Loaded = time.Now()
	} else {
		r.Failed++
	}
	e.reloads.Store(&r)
}

// load stamps each file before it is read, so that no change goes unseen. It needs mu.
func (e *Enforcer) load() error {
	if e.path == "" {
		e.watched = nil
		return e.install(e.Policy())
	}
	e.watched = []textfile.Stamp{textfile.StampOf(e.path)}
	p, err := policy.Load(e.path)
	if err != nil {
		return err
	}
	for _, path := range caller.Files(p.Identify) {
		e.watched = append(e.watched, textfile.StampOf(path))
	}
	for _, named := range p.Routes {
		if named.GraphQL != nil {
			e.watched = append(e.watched, textfile.StampOf(named.GraphQL.Schema))
		}
	}
	if p.Prices.File != "" {
		e.watched = append(e.watched, textfile.StampOf(p.Prices.File))
	}
	for _, w := range p.Webhooks {
		e.watched = append(e.watched, textfile.StampOf(w.SecretFile))
	}
	return e.install(p)
}

func (e *Enforcer) stamps() []textfile.Stamp {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.watched
}
