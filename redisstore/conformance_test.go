package redisstore_test

import (
	"testing"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/internal/seal"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	url := redistest.Start(t).URL()
	storetest.Run(t, func(t *testing.T) store.Store { return seal.Open[store.Store](connect(t, url)) })
}

func TestConformanceOnClusterAndSentinel(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"redis-server", "valkey-server"} {
		options := redistest.Options{Program: program}
		for name, start := range map[string]func(*testing.T) string{
			"cluster":  func(t *testing.T) string { return redistest.StartCluster(t, options).URL() },
			"sentinel": func(t *testing.T) string { return redistest.StartSentinel(t, options).URL() },
		} {
			t.Run(program+"/"+name, func(t *testing.T) {
				t.Parallel()
				s := seal.Open[store.Store](connect(t, start(t)))
				storetest.Run(t, func(*testing.T) store.Store { return s })
			})
		}
	}
}
