// This server enforces a policy in its own process. From the examples folder: go run ./go
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/weir/weir/gate"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:3000", "the address to serve on")
	policy := flag.String("policy", "weir.yaml", "the policy file")
	flag.Parse()
	log.Fatal(serve(*listen, *policy))
}

func serve(listen, policy string) error {
	limits, err := gate.Load(policy)
	if err != nil {
		return err
	}
	defer limits.Close()

	server := http.Server{
		Addr:              listen,
		Handler:           limits.Handler(http.HandlerFunc(greet)),
		ReadHeaderTimeout: 10 * time.Second,
	}
	log.Printf("listening on http://%s", listen)
	return server.ListenAndServe()
}

func greet(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if caller, known := gate.CallerFrom(r.Context()); known {
		fmt.Fprintf(w, "Hello, %s. You are on the %s plan.\n", caller.Tenant, caller.Plan)
	} else {
		fmt.Fprintln(w, "Hello, stranger.")
	}
}
