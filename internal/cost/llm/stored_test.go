package llm

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestIDsAreExtendedWhereverABodyIsSplit(t *testing.T) {
	deep := strings.Repeat(`{"a":[`, 20) + `{"id":"x"}` + strings.Repeat("]}", 20)
	want := "event: a\"\ndata: " + `{"response":{"text":` + deep + `,"id":"a\/b<a/b>","output":[{"id":"c<c>"},` +
		`{"a":["id"],"id" : "d<d>"}],"previous_response_id":null}}` + "\n\ndata: {\"item_id\":\"e<e>\"}\n\n"
	body := strings.NewReplacer("<a/b>", "", "<c>", "", "<d>", "", "<e>", "").Replace(want)
	suffix := func(id string) string { return "<" + id + ">" }
	for _, source := range []io.Reader{strings.NewReader(body), iotest.OneByteReader(strings.NewReader(body))} {
		if err := iotest.TestReader(OpenAIResponses.ExtendIDs(source, suffix), []byte(want)); err != nil {
			t.Error(err)
		}
	}
}
