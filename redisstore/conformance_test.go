package redisstore_test

import (
	"context"
	"flag"
	"path"
	"testing"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/internal/seal"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/storetest"
)

var everyRound = flag.Bool("every-round", false, "play all of the suite's random rounds on every deployment")

func TestConformance(t *testing.T) {
	url := redistest.Start(t).URL()
	storetest.Run(t, func(t *testing.T) store.Store { return seal.Open[store.Store](connect(t, url)) })
}

// conformBriefly cuts short the random parts of the suite, which test arithmetic that no topology changes.
func conformBriefly(t *testing.T, s store.Store) {
	storetest.Run(t, func(t *testing.T) store.Store {
		switch part := path.Base(t.Name()); {
		case *everyRound:
		case part == "agrees_with_the_model":
			return &rationedStore{Store: s, t: t, calls: 1500}
		case part == "retry_after_is_true":
			t.Skip("it needs -every-round")
		}
		return s
	})
}

// rationedStore ends its test after so many calls.
type rationedStore struct {
	store.Store
	t     *testing.T
	calls int
}

func (s *rationedStore) Apply(ctx context.Context, call store.Call, out []store.Result) error {
	if s.calls--; s.calls < 0 {
		s.t.Skip("the other rounds need -every-round")
	}
	return s.Store.Apply(ctx, call, out)
}
