package llm

import (
	"bytes"
	"io"

	"github.com/tidwall/gjson"
)

// idPlaces are where a response gives the id of something that a later request can refer to. Each is a whole path, less
// its arrays, at which only the provider writes. So no id that a caller or a model has chosen is taken for one.
var idPlaces = map[API]map[string]bool{
	OpenAIResponses: places([]string{"", "response."}, "id", "previous_response_id", "item_id",
		"output.id", "output.container_id", "output.environment.container_id", "output.approval_request_id",
		"item.id", "item.container_id", "item.environment.container_id", "item.approval_request_id"),
	Anthropic: places([]string{"", "message."}, "id", "container.id", "delta.container.id",
		"content.content.content.file_id", "content_block.content.content.file_id"),
	OpenAIChat: places([]string{"choices.message.", "choices.delta."}, "audio.id"),
}

func places(prefixes []string, paths ...string) map[string]bool {
	all := map[string]bool{}
	for _, prefix := range prefixes {
		for _, path := range paths {
			all[prefix+path] = true
		}
	}
	return all
}

const (
	maxIDDepth = 12   // of objects and arrays, at any of idPlaces
	maxIDSize  = 4096 // a longer id is left as it is
	maxIDName  = 32
)

// GivesIDs reports whether a response in this format can have the id of something that the provider has stored.
func (a API) GivesIDs() bool { return idPlaces[a] != nil }

// ExtendIDs returns a response's body with suffix(id) after each such id. The body is JSON or a stream of events.
// No byte is held back.
func (a API) ExtendIDs(body io.Reader, suffix func(id string) string) io.Reader {
	return &idExtender{source: body, places: idPlaces[a], suffix: suffix}
}

type idExtender struct {
	source io.Reader
	places map[string]bool
	suffix func(id string) string
	out    bytes.Buffer
	err    error // of source, which comes after out

	depth  int
	starts [maxIDDepth + 1]int // at each depth, how much of path leads to it
	path   []byte              // of the member whose value is being read

	isValue, inString, escaped bool
	isID                       bool
	word                       []byte // the string that is being read, or the last one, if it is a name or an id

	lastID, lastSuffix string
}

// suffixOfWord remembers its last result, since a stream repeats an item's id with every token.
func (e *idExtender) suffixOfWord() string {
	if string(e.word) != e.lastID {
		e.lastID = string(e.word)
		e.lastSuffix = e.suffix(gjson.Parse(`"` + e.lastID + `"`).Str)
	}
	return e.lastSuffix
}

func (e *idExtender) Read(p []byte) (int, error) {
	if e.out.Len() == 0 && e.err == nil {
		var n int
		n, e.err = e.source.Read(p)
		e.add(p[:n])
	}
	n, _ := e.out.Read(p) // it fails only when it is empty
	if e.out.Len() > 0 {
		return n, nil
	}
	return n, e.err
}

func (e *idExtender) add(piece []byte) {
	written := 0
	for i, c := range piece {
		switch {
		case !e.inString:
			e.addOutside(c)
		case c != '"' || e.escaped:
			e.escaped = c == '\\' && !e.escaped
			if len(e.word) < maxIDName || e.isID && len(e.word) < maxIDSize {
				e.word = append(e.word, c)
			}
		default:
			e.inString = false
			if e.isID && len(e.word) > 0 && len(e.word) < maxIDSize {
				e.out.Write(piece[written:i])
				e.out.WriteString(e.suffixOfWord())
				written = i
			}
		}
	}
	e.out.Write(piece[written:])
}

func (e *idExtender) addOutside(c byte) {
	if e.depth == 0 && c != '{' { // between events
		return
	}
	followed := e.depth <= maxIDDepth
	switch c {
	case '"':
		e.inString = true
		e.isID = e.isValue && followed && e.places[string(e.path)]
		e.word = e.word[:0]
	case ':':
		e.isValue = true
		if followed {
			e.path = e.path[:e.starts[e.depth]]
			if len(e.path) > 0 {
				e.path = append(e.path, '.')
			}
			e.path = append(e.path, e.word...)
		}
	case ',':
		e.isValue = false
	case '{', '[':
		e.isValue = false
		e.depth++
		if e.depth <= maxIDDepth {
			e.starts[e.depth] = len(e.path)
		}
	case '}', ']':
		e.isValue = false
		if followed {
			e.path = e.path[:e.starts[e.depth]]
		}
		e.depth--
	}
}
