package redis_test

import (
	"context"
	"flag"
	"path"
	"strings"
	"testing"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/storetest"
)

var everyRound = flag.Bool("every-round", false, "play all of the suite's random rounds on every deployment")

func TestConformance(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	storetest.Run(t, func(t *testing.T) count.Store { return connect(t, url).Counts() })
}

// conformBriefly cuts short the random parts of the suite, which test arithmetic that no topology changes.
func conformBriefly(t *testing.T, s count.Store) {
	storetest.Run(t, func(t *testing.T) count.Store {
		switch part := path.Base(t.Name()); {
		case *everyRound:
		case part == "agrees_with_the_model":
			return &rationedStore{Store: s, t: t, calls: 1500}
		case part == "retry_after_is_true" || strings.HasPrefix(part, "a_sliding_window"):
			t.Skip("it needs -every-round")
		}
		return s
	})
}

// rationedStore ends its test after so many calls.
type rationedStore struct {
	count.Store
	t     *testing.T
	calls int
}

func (s *rationedStore) Apply(ctx context.Context, call count.Call, out []count.Result) error {
	if s.calls--; s.calls < 0 {
		s.t.Skip("the other rounds need -every-round")
	}
	return s.Store.Apply(ctx, call, out)
}
