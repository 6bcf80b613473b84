package redisstore_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/redisstore"
)

func TestOpenWithCredentialsDatabaseAndTLS(t *testing.T) {
	plain := redistest.Start(t, "--requirepass", "p/ss")
	plain.Do("ACL", "SETUSER", "weir", "on", ">other", "~weir:*", "+@all")
	secure, ca := redistest.StartTLS(t)
	for _, url := range []string{
		"redis://:p%2Fss@" + plain.Addr(),
		"redis://weir:other@" + plain.Addr() + "/3",
		secure.URL() + "?ca=" + ca,
	} {
		wantExact(t, allow(t, limiter(t, connect(t, url), bucketOf(5)), "k"), 4)
	}
}

func TestOpenNamesThePrefixThatTheACLForbids(t *testing.T) {
	server := redistest.Start(t)
	server.Do("ACL", "SETUSER", "weir", "on", ">pw", "~other:*", "+@all")
	_, err := redisstore.Open(t.Context(), "redis://weir:pw@"+server.Addr())
	if err == nil || !strings.Contains(err.Error(), "~weir:* and &weir:*") {
		t.Errorf("got %v", err)
	}
}

func TestOpenNamesWhatIsWrongAndHidesThePassword(t *testing.T) {
	addr := redistest.Start(t, "--requirepass", "hunter2").Addr()
	secure, _ := redistest.StartTLS(t)
	for url, want := range map[string]string{
		"":                                               "must be redis://",
		addr:                                             "must be redis://",
		"http://" + addr:                                 "starts with http://",
		"redis://:hunter2/x@" + addr:                     "percent-encode",
		"redis://:1/hunter2@" + addr:                     "percent-encode",
		"redis://:hunter2@127.0.0.1:99999":               "port",
		"redis://:hunter2@" + addr + "/x":                "database",
		"redis://:hunter2@" + addr + "/99":               "DB index",
		"redis://" + addr + "?timeout=1":                 `"timeout"`,
		"redis://" + addr + "?ca=x":                      "needs rediss://",
		"rediss://" + addr + "?ca=absent.pem":            "absent.pem",
		"redis://" + addr:                                "NOAUTH",
		"redis://:hunter22@" + addr:                      "WRONGPASS",
		"redis://:hunter2@" + addr + "," + addr:          "not a Cluster",
		"redis://:hunter2@" + addr + ",":                 "must be redis://",
		"redis+sentinel://:hunter2@" + addr:              "names no master",
		"redis://" + addr + "?sentinel_password=hunter2": "needs redis+sentinel://",
		"redis+sentinel://" + addr + "/m?sentinel_password=x&hunter2": "percent-encode",
		secure.URL():                   "certificate",
		"unix://redis.sock":            "the whole path",
		"unix://:/hunter2@/redis.sock": "the whole path",
		"redis://" + addr + "/1?db=2":  "give one",
	} {
		_, err := redisstore.Open(t.Context(), url)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: got %v, want an error with %q and no password", url, err, want)
		}
	}
	for want, option := range map[string]redisstore.Option{
		"timeout": redisstore.WithTimeout(0), "brace": redisstore.WithPrefix("{a}"),
	} {
		_, err := redisstore.Open(t.Context(), "redis://"+addr, option)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about the %s", err, want)
		}
	}
}

func TestAStoreThatWasNeverOpenedIsAnError(t *testing.T) {
	for _, s := range []*redisstore.Store{nil, {}} {
		_, err := weir.New(bucketOf(5), weir.WithStore(s))
		if err == nil || !strings.Contains(err.Error(), "never opened") {
			t.Errorf("got %v", err)
		}
	}
	lim, err := weir.New(bucketOf(5), weir.WithStore(nil))
	if err != nil {
		t.Fatal(err)
	}
	wantExact(t, allow(t, lim, "in memory"), 4)
}

func TestOpenWithOtherSchemes(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	plain := redistest.Start(t, "--requirepass", "p/ss", "--unixsocket", socket)
	for i, url := range []string{
		"valkey://:p%2Fss@" + plain.Addr() + "/2",
		"unix://:p%2Fss@" + socket + "?db=2",
		"redis+unix://default:p%2Fss@" + socket + "?db=2",
	} {
		wantExact(t, allow(t, limiter(t, connect(t, url), bucketOf(5)), "k"), int64(4-i))
	}
	secure, ca := redistest.StartTLS(t)
	s, err := redisstore.Open(t.Context(), "valkeys://"+secure.Addr(),
		redisstore.WithCAFile(ca), redisstore.WithTimeout(testenv.Patience))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	wantExact(t, allow(t, limiter(t, s, bucketOf(5)), "k"), 4)
}

func TestOpenNamesAFileThatIsWrong(t *testing.T) {
	addr := redistest.Start(t).Addr()
	for _, c := range []struct {
		url    string
		option redisstore.Option
		want   string
	}{
		{"redis://" + addr, redisstore.WithCAFile("ca.pem"), "needs TLS"},
		{"rediss://" + addr, redisstore.WithCAFile("open_test.go"), "open_test.go holds no PEM"},
		{"rediss://" + addr + "?ca=a.pem", redisstore.WithCAFile("b.pem"), "give one"},
		{"redis://" + addr, redisstore.WithPasswordFile("absent"), "password file: open absent"},
		{"redis://" + addr, redisstore.WithPasswordFile(os.DevNull), "is empty"},
		{"redis://" + addr, redisstore.WithPasswordFile(os.Args[0]), "more than 16384 bytes"},
		{"redis://:p@" + addr, redisstore.WithPasswordFile("absent"), "give one"},
	} {
		if _, err := redisstore.Open(t.Context(), c.url, c.option); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want an error with %q", c.url, err, c.want)
		}
	}
}
