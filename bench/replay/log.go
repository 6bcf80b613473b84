//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"
)

const (
	callers        = 10_000
	linesPerSecond = 500
	userAgent      = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0 Safari/537.36"
)

// writeLog writes nginx's combined format. A few callers send most requests, and one line in ten is out of order.
func writeLog(path string, lines int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	random := rand.New(rand.NewPCG(1, 2))
	popular := rand.NewZipf(random, 1.1, 20, callers-1)
	paths := []string{"/v1/items/%d", "/v1/items/%d?fields=name", "/search?q=%d", "/v1/orders?page=%d", "/healthz?n=%d"}
	start := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	for i := range lines {
		second := i / linesPerSecond
		if random.IntN(10) == 0 {
			second -= random.IntN(5)
		}
		caller, at := popular.Uint64(), start.Add(time.Duration(second)*time.Second)
		fmt.Fprintf(w, "198.18.%d.%d - - [%s] \"GET %s HTTP/1.1\" 200 %d \"-\" \"%s\"\n",
			caller/256, caller%256, at.Format("02/Jan/2006:15:04:05 -0700"),
			fmt.Sprintf(paths[random.IntN(len(paths))], random.IntN(100_000)), random.IntN(9000), userAgent)
	}
	return errors.Join(w.Flush(), file.Close())
}
