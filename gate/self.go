package gate

import (
	"runtime/debug"

	"github.com/weir/weir/internal/observe/fleet"
)

// self is this program in the dashboard's list, with the version of Weir that it links.
func self() fleet.Self {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == "github.com/weir/weir" {
				return fleet.Self{Version: module.Version}
			}
		}
	}
	return fleet.Self{Version: "(devel)"}
}
