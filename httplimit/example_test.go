package httplimit_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/httplimit"
)

var api = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })

func ExampleByIP() {
	lim, err := weir.New(weir.TokenBucket(weir.Per(1, time.Minute), 2))
	if err != nil {
		log.Fatal(err)
	}
	handler := httplimit.ByIP(lim)(api)

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, "remaining:", w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 remaining: 1
	// 200 remaining: 0
	// 429 remaining: 0
}

func ExampleByKey() {
	perAddress, err := weir.New(weir.SlidingWindow(weir.Per(1000, time.Minute)).Named("address"))
	if err != nil {
		log.Fatal(err)
	}
	perUser, err := weir.New(weir.SlidingWindow(weir.Per(100, time.Minute)).Named("user"))
	if err != nil {
		log.Fatal(err)
	}
	userID := func(*http.Request) string { return "alice" } // whoever your authentication has verified
	handler := httplimit.ByIP(perAddress)(httplimit.ByKey(perUser, userID)(api))

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Header().Get("RateLimit-Policy"))
	fmt.Println(w.Header().Get("X-RateLimit-Resource"), w.Header().Get("X-RateLimit-Remaining"))
	// Output:
	// "user";q=100;w=60, "address";q=1000;w=60
	// user 99
}

func ExampleWithTrustedProxies() {
	lim, err := weir.New(weir.SlidingLog(weir.Per(1, time.Minute)))
	if err != nil {
		log.Fatal(err)
	}
	handler := httplimit.ByIP(lim, httplimit.WithTrustedProxies(netip.MustParsePrefix("10.0.0.0/8")))(api)

	// The last caller made up the address on the left, and the proxy added the true one.
	for _, chain := range []string{"192.0.2.1", "192.0.2.2", "198.51.100.9, 192.0.2.1"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = "10.0.0.1:4000"
		r.Header.Set("X-Forwarded-For", chain)
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code, chain)
	}
	// Output:
	// 200 192.0.2.1
	// 200 192.0.2.2
	// 429 198.51.100.9, 192.0.2.1
}
