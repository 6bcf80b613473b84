// Package weirprom gives a gate's metrics to Prometheus:
//
//	g, err := gate.Load("weir.yaml", weirprom.Register(prometheus.DefaultRegisterer))
//
// The series are those of the weir command, so its alerts and its Grafana dashboard work unchanged.
// It is a package of its own so that a program without Prometheus does not link its client.
package weirprom

import (
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/gateconfig"
	"github.com/weir/weir/internal/observe/prom"
)

// Register adds the gate's series to registerer, until the gate is closed.
//
// Two gates have the same series, so the second fails to load unless each has a
// label of its own, as from [prometheus.WrapRegistererWith].
func Register(registerer prometheus.Registerer) gate.Option {
	attach := func(e *enforce.Enforcer) error {
		if registerer == nil {
			return errors.New("weirprom: the registerer is nil")
		}
		series := prom.Observe(e)
		if err := registerer.Register(series); err != nil {
			return fmt.Errorf("weirprom: %w", err)
		}
		e.Observe(enforce.Observer{Closed: func() { registerer.Unregister(series) }})
		return nil
	}
	return func(c *gateconfig.Config) { c.Attach = append(c.Attach, attach) }
}
