package main

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/go-chi/httprate"

	"github.com/weir/weir/httplimit"
)

// Both write X-RateLimit-Limit, -Remaining and -Reset. Weir adds -Resource, and a JSON body to a refusal.
var middlewares = []contender{
	{"Weir", func(t *trial) decider {
		return serve(httplimit.ByIP(newWeir(t), httplimit.WithHeaders(httplimit.XRateLimit)))
	}},
	{"httprate", func(t *trial) decider {
		return serve(httprate.LimitBy(t.limit.size, t.limit.window, func(r *http.Request) (string, error) {
			ip, _, err := net.SplitHostPort(r.RemoteAddr)
			return httprate.CanonicalizeIP(ip), err
		}))
	}},
}

var errBadResponse = errors.New("the response is not a 204 or a 429 with quota headers")

// serve calls the middleware with no server around it, and with the key as the
// caller's address. It reuses its request and response, so it suits one caller only.
func serve(middleware func(http.Handler) http.Handler) decider {
	handler := middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNoContent)
	}))
	w, r := &response{header: http.Header{}}, newRequest()
	return func(key string) (bool, error) {
		clear(w.header)
		w.status, r.RemoteAddr = 0, key
		handler.ServeHTTP(w, r)
		allowed := w.status == http.StatusNoContent
		if len(w.header) < 3 || !allowed && w.status != http.StatusTooManyRequests {
			return false, errBadResponse
		}
		return allowed, nil
	}
}

func newRequest() *http.Request { return httptest.NewRequest(http.MethodGet, "/", nil) }

// response is a ResponseWriter that costs next to nothing.
type response struct {
	header http.Header
	status int
}

func (r *response) Header() http.Header            { return r.header }
func (r *response) WriteHeader(status int)         { r.status = status }
func (r *response) Write(body []byte) (int, error) { return len(body), nil }
