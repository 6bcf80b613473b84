package gate_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/weir/weir/gate"
)

func ExampleWithObserver() {
	observe := func(e gate.Event) {
		if e.Reason != 0 {
			fmt.Println(e.Limit, "refuses", e.Key, "as", e.Reason)
		}
	}
	g, err := gate.Parse([]byte("limits: {api: {rate: 1/h, burst: 1}}"), gate.WithObserver(observe))
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	handler := g.Handler(http.NotFoundHandler())
	for range 2 {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	}
	// Output: api refuses ip=192.0.2.1 as rate_limit_exceeded
}
