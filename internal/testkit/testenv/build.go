package testenv

import (
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
)

// Build compiles a command into the file program. Module is a directory below the repository's root.
//
// It uses the race detector if this process does, so that the packages which the tests have
// compiled are found in the cache. Debug information is left out, which shortens the link.
func Build(t TB, module, command, program string) {
	t.Helper()
	args := []string{"-C", filepath.Join(Root(t), module), "build", "-buildvcs=false", "-ldflags=-s", "-o", program}
	if Race() {
		args = append(args, "-race")
	}
	if out, err := exec.Command("go", append(args, command)...).CombinedOutput(); err != nil {
		t.Fatalf("go build %s: %v\n%s", command, err, out)
	}
}

// Race reports whether this process was built with the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
