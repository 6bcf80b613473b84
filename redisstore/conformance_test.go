package redisstore_test

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/internal/seal"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/storetest"
	"github.com/weir/weir/redisstore"
)

func TestConformance(t *testing.T) {
	server := redistest.Start(t)
	storetest.Run(t, func(t *testing.T) store.Store {
		// The suite fails on a degraded result, so a busy machine must not cause one.
		s, err := redisstore.Open(t.Context(), server.URL(), redisstore.WithTimeout(10*time.Second))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { s.Close() })
		return seal.Open[store.Store](s)
	})
}
