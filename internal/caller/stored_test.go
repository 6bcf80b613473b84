package caller

import (
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/internal/web/request"
)

// The sample never changes. Its lines are a shared answer, and a drop of it, as Redis held them.
func TestStoredIdentityAndDropStillRead(t *testing.T) {
	sample, err := os.ReadFile("testdata/identity-v1.txt")
	must(t, err)
	answer, drop, _ := strings.Cut(strings.TrimSpace(string(sample)), "\n")

	// The key's name depends on the service's address, so an instance makes it.
	server, url := startRedis(t)
	s := newService(t, reply(200, `{"tenant":"other"}`))
	newInstance(t, url, s.source).who("Bearer real")
	must(t, server.Do("SET", awaitStored(t, server, 1)[0], answer).Error())
	s.use(reply(500, ""))
	wantCaller(t, newInstance(t, url, s.source).who("Bearer real"), &request.Caller{
		Tenant: "acme", User: "7", Key: "k1", Plan: "pro", Attrs: []request.Attr{{Name: "day", Value: "15"}},
		Source: "lookup",
	})

	stamp, _, _ := strings.Cut(drop, " ")
	must(t, server.Do("ZADD", "weir:control:1:{overrides}:drops:1", stamp, drop).Error())
	wantCaller(t, newInstance(t, url, s.source).who("Bearer real"), unavailable)
}
