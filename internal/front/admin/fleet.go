package admin

import (
	"cmp"
	"context"
	"strconv"

	"github.com/weir/weir/internal/observe/fleet"
	"github.com/weir/weir/internal/web/problem"
)

func (a *api) showFleet(ctx context.Context, in input) (*fleet.View, *problem.Error) {
	seconds, err := strconv.Atoi(cmp.Or(in["seconds"], "60"))
	if err != nil || seconds < 1 || seconds > fleet.MaxSeconds {
		return nil, problem.Invalid("The seconds must be a whole number from 1 to %d.", fleet.MaxSeconds)
	}
	return a.fleet.View(ctx, seconds), nil
}
