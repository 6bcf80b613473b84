package llm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/web/problem"
)

// settingNames are the members of a request that decide its charge. Gemini takes each of its own in two spellings.
var settingNames = map[string]string{
	"model": "model", "stream": "stream", "stream_options": "stream_options", "background": "background",
	"prompt": "prompt", "n": "n", "best_of": "best_of", "max_tokens": "max_tokens",
	"max_completion_tokens": "max_completion_tokens", "max_output_tokens": "max_output_tokens",
	"maxOutputTokens":  "maxOutputTokens",
	"generationConfig": "generationConfig", "generation_config": "generationConfig",
	"candidateCount": "candidateCount", "candidate_count": "candidateCount",
	"service_tier": "service_tier", "serviceTier": "service_tier", "speed": "speed",
}

var promptNames = []string{"prompt", "messages", "input", "inputs", "contents"}

// settings gathers those members, and keeps the first thing that is found wrong with them.
type settings struct {
	values    map[string]gjson.Result
	hasPrompt bool
	err       *problem.Error
}

// read refuses a setting that is given twice or in another letter case, since servers differ on which one counts.
// The object starts at offset in the request's own.
func (s *settings) read(object string, offset int) {
	if s.values == nil {
		s.values = map[string]gjson.Result{}
	}
	for key, m := range members(object) {
		if s.err != nil {
			return
		}
		s.hasPrompt = s.hasPrompt || slices.Contains(promptNames, strings.ToLower(key))
		name, exact := settingNames[key]
		if !exact {
			s.checkSpelling(key)
			continue
		}
		if _, repeated := s.values[name]; repeated {
			s.fail(problem.Ambiguous("The request body gives %q twice.", name))
		}
		value := gjson.Parse(m.raw)
		value.Index = offset + m.offset
		s.values[name] = value
	}
}

func (s *settings) checkSpelling(key string) {
	for name := range settingNames {
		if strings.EqualFold(key, name) {
			s.fail(problem.Ambiguous("The request body must spell %q in that letter case.", name))
		}
	}
}

func (s *settings) fail(err *problem.Error) { s.err = cmp.Or(s.err, err) }

func (s *settings) text(name string) string {
	value := s.values[name]
	if value.Type != gjson.Null && value.Type != gjson.String {
		s.fail(invalid("In the request body, %q must be a string.", name))
	}
	return value.Str
}

func (s *settings) flag(name string) bool {
	value := s.values[name]
	if value.Type != gjson.Null && !value.IsBool() { // some servers take "yes" for true
		s.fail(invalid("In the request body, %q must be true or false.", name))
	}
	return value.Type == gjson.True
}

// count returns 0 for a number that is absent or negative, which some servers take for "no maximum".
func (s *settings) count(name string) int64 {
	value := s.values[name]
	if value.Type != gjson.Null && value.Type != gjson.Number {
		s.fail(invalid("In the request body, %q must be a number.", name))
	}
	return tokensIn(value)
}

// maxServiceTier is longer than the name of any.
const maxServiceTier = 32

// serviceTier takes Anthropic's fast mode for one, since it too has prices of its own.
func (s *settings) serviceTier() string {
	if strings.EqualFold(s.values["speed"].Str, "fast") { // for speech it is a number
		return "fast"
	}
	tier := s.text("service_tier")
	return strings.Clone(strings.ToLower(tier[:min(len(tier), maxServiceTier)]))
}
