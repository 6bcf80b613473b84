package gate_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"testing"

	"github.com/weir/weir/gate"
)

func ExampleWithAccessLog() {
	var file bytes.Buffer
	g, err := gate.Parse([]byte("limits: {api: {rate: 1/h, burst: 1}}"), gate.WithAccessLog(&file))
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		permit, _ := g.Check(context.Background(), gate.Request{Target: "/search?key=secret"})
		permit.Release()
	}
	_ = g.Close() // it writes the last lines

	for text := range bytes.Lines(file.Bytes()) {
		var line map[string]any
		_ = json.Unmarshal(text, &line)
		fmt.Println(line["path"], line["status"], line["outcome"])
	}
	// Output:
	// /search 200 allowed
	// /search 429 rate_limit_exceeded
}

func TestAccessLogCountsWhatItsWriterFails(t *testing.T) {
	reader, closed := io.Pipe()
	_ = reader.Close()
	g, err := gate.Parse([]byte("limits: {api: {rate: 1/h}}"), gate.WithAccessLog(closed))
	if err != nil {
		t.Fatal(err)
	}
	permit, _ := g.Check(t.Context(), gate.Request{})
	permit.Release()
	_ = g.Close()
	if got := g.Stats().DroppedLogLines; got != 1 {
		t.Errorf("%d lines were dropped", got)
	}
}
