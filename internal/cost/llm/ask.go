package llm

import (
	"bytes"
	"strings"

	"github.com/tidwall/gjson"
)

// OpenAI's chat streams report their usage only if the request asks. So Weir asks in its place, and then takes the
// extra event out, since a client that reads choices[0] of every event would fail on it.

// askForUsage returns nil if the request asks already. Its JSON starts at offset in the body.
func askForUsage(options gjson.Result, offset int) *edit {
	const asks = `"include_usage":true`
	if !options.Exists() {
		return &edit{offset: offset + len("{"), text: `"stream_options":{` + asks + "},"}
	}
	members := []string{asks}
	var asked, denied bool
	if options.IsObject() {
		options.ForEach(func(key, value gjson.Result) bool {
			switch {
			case key.Str == "include_usage" && value.Type == gjson.True:
				asked = true
			case strings.EqualFold(key.Str, "include_usage"):
				denied = true
			default:
				members = append(members, key.Raw+":"+value.Raw)
			}
			return true
		})
	}
	if asked && !denied {
		return nil
	}
	return &edit{offset: offset + options.Index, length: len(options.Raw), text: "{" + strings.Join(members, ",") + "}"}
}

// BlamesAsking reports whether a server's error is about what [Call.Rewrite] adds.
func BlamesAsking(body []byte) bool {
	return bytes.Contains(body, []byte("stream_options")) || bytes.Contains(body, []byte("include_usage"))
}

// maxUsageEvent is more than an event with nothing but usage takes.
const maxUsageEvent = 8 << 10

// UsageHider takes the event that has only usage out of a stream. Every other event goes on with its last byte,
// before which no client can use it.
type UsageHider struct {
	event   []byte // as far as it has come
	passing bool   // the event is too long to be the one
	inLine  bool
	out     []byte
}

// Filter returns what is to be sent for the stream's next bytes. That lasts until the next call.
func (h *UsageHider) Filter(data []byte) []byte {
	h.out = h.out[:0]
	for line := range bytes.Lines(data) {
		h.inLine = h.inLine || len(bytes.TrimRight(line, "\r\n")) > 0
		endsLine := line[len(line)-1] == '\n'
		endsEvent := endsLine && !h.inLine
		h.inLine = h.inLine && !endsLine
		h.event = append(h.event, line...)
		h.passing = h.passing || len(h.event) > maxUsageEvent
		if h.passing || endsEvent && !hasOnlyUsage(h.event) {
			h.out = append(h.out, h.event...)
		}
		if h.passing || endsEvent {
			h.event = h.event[:0]
		}
		h.passing = h.passing && !endsEvent
	}
	return h.out
}

// Rest returns an event that the stream ended in the middle of.
func (h *UsageHider) Rest() []byte { return h.event }

func hasOnlyUsage(event []byte) bool {
	_, data, _ := bytes.Cut(event, []byte("data:"))
	if !bytes.Contains(data, []byte("_tokens")) { // most events are not worth parsing
		return false
	}
	chunk := gjson.ParseBytes(data)
	return chunk.Get("usage").IsObject() && !chunk.Get("choices.0").Exists() && !chunk.Get("error").Exists()
}
