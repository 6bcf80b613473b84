package llm

import (
	"bytes"
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/web/bodyattr"
	"github.com/weir/weir/internal/web/problem"
)

// For each answer of a request that names no maximum.
const (
	DefaultOutput = 4096    // a guess
	LongestAnswer = 128_000 // of a model whose own is not known
)

// maxModel is the length of the longest model name, which goes into keys and reports.
const maxModel = 256

// Request is what is read of an HTTP request.
type Request struct {
	Method string
	Path   string // as it was sent
	Query  string
	Header http.Header
}

// Read returns the call that a request makes. It refuses one whose tokens could not be counted, and one that the
// provider might read in another way. It does not call readBody if the method and path show that the call is free.
func Read(r Request, readBody func() (*bodyattr.Body, *problem.Error)) (*Call, *problem.Error) {
	clean := cleanPath(r.Path)
	lower := strings.ToLower(clean)
	c := &Call{API: detect(lower, r.Header), Model: captured(modelInPath, clean)}
	if slices.ContainsFunc(r.Header.Values("Upgrade"), isWebSocket) {
		return nil, unmetered("The tokens of a WebSocket cannot be counted. Use HTTP requests.")
	}
	posts := r.Method == http.MethodPost
	known := generates.MatchString(lower)
	// Only a path that every server reads alike can be trusted to be free.
	if !posts && !known || posts && clean == r.Path && isFree.MatchString(lower) {
		c.Free = true
		return c, nil
	}
	if runsUnseen.MatchString(lower) {
		return nil, unmetered("The tokens of a batch, a run or a realtime session cannot be counted.")
	}
	if c.API == Gemini && (r.Header.Get("X-Goog-Fieldmask") != "" || fieldMask.MatchString(cleanPath(r.Query))) {
		return nil, unmetered("A field mask could hide the response's usage. Send the request without one.")
	}
	body, err := readBody()
	if err != nil {
		return nil, err
	}
	text := trimStart(body.Bytes())
	switch {
	case len(text) == 0:
		c.Free = !posts || !known
	case text[0] == '{' && isValid(text):
		err = c.readJSON(lower, known, text, len(body.Bytes())-len(text))
	case text[0] == '{' || known:
		err = invalid("The request body is not one JSON object, nested at most 10,000 deep.")
	default:
		err = c.readForm(body)
	}
	if err == nil && len(c.Model) > maxModel {
		err = invalid("The model's name is longer than %d bytes.", maxModel)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// trimStart takes off what may stand before a JSON text.
func trimStart(body []byte) []byte {
	return bytes.TrimLeft(bytes.TrimPrefix(body, []byte("\uFEFF")), " \t\r\n")
}

// view does not copy, since a large copy would be outside the bound on bodies' memory. Nothing kept may point into it.
func view(text []byte) string {
	return unsafe.String(unsafe.SliceData(text), len(text)) //nolint:gosec // it is never written to
}

var fieldMask = regexp.MustCompile(`[/&$]fields=`)

func isWebSocket(upgrade string) bool { return strings.Contains(strings.ToLower(upgrade), "websocket") }

func unmetered(detail string) *problem.Error {
	return &problem.Error{Status: http.StatusBadRequest, Code: "unpriceable_request", Detail: detail}
}

func invalid(format string, args ...any) *problem.Error {
	return problem.New(http.StatusBadRequest, "invalid_body", format, args...)
}

// readForm reads a call with a file, such as a transcription.
func (c *Call) readForm(body *bodyattr.Body) *problem.Error {
	model, err := body.Value("model")
	c.Model = cmp.Or(c.Model, model)
	c.Free = c.Model == ""
	if !c.Free {
		c.Prompt = imageTokens
	}
	return err
}

// readJSON reads an object that starts at offset in the body. Known says that the path is one of a generation.
func (c *Call) readJSON(path string, known bool, text []byte, offset int) *problem.Error {
	object := view(text)
	var s settings
	s.read(object, 0)
	if config := s.values["generationConfig"]; config.IsObject() {
		s.read(config.Raw, config.Index)
	}
	c.Model = cmp.Or(c.Model, strings.Clone(strings.TrimPrefix(s.text("model"), "models/")))
	c.ServiceTier = s.serviceTier()
	c.Stream = s.flag("stream") || strings.Contains(path, ":stream")
	c.Background = s.flag("background") && c.API == OpenAIResponses
	if !known && c.Model == "" && !s.hasPrompt {
		c.Free = true
		return s.err
	}
	p := prompt{api: c.API}
	p.addRequest(object)
	c.Prompt = p.tokens()
	c.audio = p.audio
	if !embeds.MatchString(path) {
		c.readMaximum(&s)
	}
	if c.Guessed {
		c.capping = s.capping(path, object, offset)
	}
	c.Caches = strings.Contains(object, `cache_control"`)
	c.CachesLong = c.Caches && strings.Contains(object, `"1h"`)
	if c.Stream && strings.HasSuffix(path, "/completions") {
		c.ask = askForUsage(s.values["stream_options"], offset)
	}
	return s.err
}

func (c *Call) readMaximum(s *settings) {
	var each int64
	for _, name := range maximumNames {
		each = max(each, s.count(name))
	}
	c.Guessed = each == 0
	answers := float64(max(1, s.count("n"), s.count("best_of"), s.count("candidateCount")))
	// The older completions take several prompts, or one that is a list of token numbers.
	if prompts := s.values["prompt"]; prompts.IsArray() && prompts.Get("0").Type != gjson.Number {
		answers *= max(1, prompts.Get("#").Num)
	}
	c.MaxOutput = int64(min(answers*float64(cmp.Or(each, DefaultOutput)), maxTokens))
}
