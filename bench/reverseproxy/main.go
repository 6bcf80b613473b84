// Command reverseproxy is the peer of Weir's proxy: a tuned httputil.ReverseProxy with no limiter.
//
//	reverseproxy ADDRESS UPSTREAM
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
)

type buffer = [32 << 10]byte

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte      { return b.pool.Get().(*buffer)[:] }
func (b *buffers) Put(bytes []byte) { b.pool.Put((*buffer)(bytes)) }

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: reverseproxy ADDRESS UPSTREAM")
	}
	upstream, err := url.Parse(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe(os.Args[1], &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			r.SetXForwarded()
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		BufferPool: &buffers{sync.Pool{New: func() any { return new(buffer) }}},
	}))
}
