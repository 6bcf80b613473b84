package gate_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/gate"
)

func TestStatsFollowReloads(t *testing.T) {
	a := start(t, tiered(1))
	first := a.Stats()
	write(t, a.path, "limits: {api: {qouta: 1/day}}")
	_ = a.Reload()
	if s := a.Stats(); s.Version != first.Version || s.ReloadFailures == 0 ||
		s.ReloadError == nil || !strings.Contains(s.ReloadError.Error(), "weir.yaml") {
		t.Errorf("after a bad file: %+v", s)
	}
	write(t, a.path, tiered(2))
	must(t, a.Reload())
	if s := a.Stats(); s.Version == first.Version || s.ReloadError != nil || !s.Loaded.After(first.Loaded) {
		t.Errorf("%+v, and after a good file %+v", first, s)
	}
}

func TestStatsCountTheOverridesInForce(t *testing.T) {
	onBothStores(t, func(t *testing.T, store ...gate.Option) {
		a := start(t, byKey+"limits: {api: {rate: 2/h}}", store...)
		later := override("api", "tenant=umbra", "5/h")
		later.Starts = noon.Add(time.Hour)
		a.set(later)
		a.set(override("api", "tenant=acme", "5/h"))
		for _, want := range []int{1, 2} {
			if got := a.Stats().Overrides; got != want {
				t.Errorf("got %d overrides, want %d", got, want)
			}
			a.advance(time.Hour)
		}
	})
}
