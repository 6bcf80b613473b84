package gate_test

import (
	"net/http"
	"path/filepath"
	"testing"
)

func TestVariablesAreReadAndExamplesLeaveCountsAlone(t *testing.T) {
	t.Setenv("DAILY", "3")
	const limits = "limits: {api: {quota: \"${DAILY}/day\"}}\n"
	path := filepath.Join(t.TempDir(), "weir.yaml")
	write(t, path, limits)
	a := load(t, http.HandlerFunc(echo), path)
	a.want(http.StatusOK, "GET /")

	write(t, path, limits+"examples: {the 4th is refused: {allowed: 3, refused_by: api}}")
	must(t, a.Reload())
	a.allows(2, "GET /").by("api")
}

func TestReferenceThatIsReadAsTextIsLogged(t *testing.T) {
	start(t, "name: ${NAME}\nlimits: {api: {rate: 1/s}}").awaitLog("give the policy version: 2")
}
