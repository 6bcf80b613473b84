package weirclient_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/httplimit"
	"github.com/weir/weir/weirclient"
)

func limitedServer(limit weir.Limit) *httptest.Server {
	lim, err := weir.New(limit)
	if err != nil {
		log.Fatal(err)
	}
	return httptest.NewServer(httplimit.ByIP(lim)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
}

func Example() {
	server := limitedServer(weir.TokenBucket(weir.Per(20, time.Second), 2))
	defer server.Close()

	client := &http.Client{Transport: weirclient.New(nil)}
	for range 4 {
		resp, err := client.Get(server.URL)
		if err != nil {
			fmt.Println(err)
			return
		}
		resp.Body.Close()
		fmt.Println(resp.Status)
	}
	// Output:
	// 200 OK
	// 200 OK
	// 200 OK
	// 200 OK
}

func ExampleWaitError() {
	server := limitedServer(weir.SlidingLog(weir.Per(1, time.Hour)))
	defer server.Close()

	client := &http.Client{Transport: weirclient.New(nil, weirclient.WithMaxWait(time.Minute))}
	for range 2 {
		resp, err := client.Get(server.URL)
		if tooLong, ok := errors.AsType[*weirclient.WaitError](err); ok {
			fmt.Println("try again in", tooLong.Wait.Round(time.Minute))
			return
		} else if err != nil {
			fmt.Println(err)
			return
		}
		resp.Body.Close()
		fmt.Println(resp.Status)
	}
	// Output:
	// 200 OK
	// try again in 1h0m0s
}

// Searches have a limit of their own here, so running out of them should hold nothing else back.
func ExampleWithKey() {
	server := limitedServer(weir.SlidingWindow(weir.Per(100, time.Minute)))
	defer server.Close()

	transport := weirclient.New(nil, weirclient.WithKey(func(r *http.Request) string {
		return fmt.Sprint(r.Header.Get("Authorization"), strings.HasPrefix(r.URL.Path, "/search/"))
	}))
	resp, err := (&http.Client{Transport: transport}).Get(server.URL + "/search/code")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
	// Output: 200 OK
}
