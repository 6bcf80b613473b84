package llm

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// ShortestAnswer is the least maximum that every provider takes.
const ShortestAnswer = 16

// capMark stands for the number in an edit that gives a request a maximum.
const capMark = "#"

// maximumNames are the settings that limit an answer.
var maximumNames = []string{"max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"}

// CanCap reports whether the call names no maximum, and is of a kind that takes one.
func (c *Call) CanCap() bool { return c.capping != nil }

func (c *Call) capEdits() (edits []edit) {
	if c.Cap == 0 {
		return nil
	}
	for _, e := range c.capping {
		e.text = strings.Replace(e.text, capMark, strconv.FormatInt(c.Cap, 10), 1)
		edits = append(edits, e)
	}
	return edits
}

// maximumName returns the setting that limits an answer on a path, or "" if none is known to.
func maximumName(path string) string {
	switch {
	case strings.HasSuffix(path, "/chat/completions"):
		return "max_completion_tokens" // OpenAI's reasoning models refuse max_tokens
	case strings.HasSuffix(path, "/completions"), strings.HasSuffix(path, "/v1/messages"):
		return "max_tokens"
	case strings.HasSuffix(path, "/responses"):
		return "max_output_tokens"
	case strings.HasSuffix(path, "generatecontent"):
		return "maxOutputTokens"
	}
	return ""
}

// capping returns the edits that give a maximum to a request that names none. Its object starts at offset in the body.
func (s *settings) capping(path, object string, offset int) (edits []edit) {
	own := maximumName(path)
	if own == "" {
		return nil
	}
	isGemini := own == "maxOutputTokens"
	replace := func(value gjson.Result, text string) edit { return edit{offset + value.Index, len(value.Raw), text} }
	var placed bool
	for _, name := range maximumNames {
		value, given := s.values[name]
		switch {
		case !given:
		case name == own, isGemini && name == "max_output_tokens":
			edits = append(edits, replace(value, capMark))
			placed = true
		default: // such as -1, which a server might prefer to the cap
			edits = append(edits, replace(value, "null"))
		}
	}
	member := `"` + own + `":` + capMark
	config, hasConfig := s.values["generationConfig"]
	switch {
	case placed:
		return edits
	case edits == nil && own == "max_tokens" && strings.HasSuffix(path, "/completions"):
		return nil // the older completions stop at 16 tokens by default, which a maximum would raise
	case !isGemini:
		return append(edits, insertMember(object, offset, member))
	case config.IsObject():
		return append(edits, insertMember(config.Raw, offset+config.Index, member))
	case hasConfig:
		return append(edits, replace(config, "{"+member+"}"))
	}
	return append(edits, insertMember(object, offset, `"generationConfig":{`+member+"}"))
}

// insertMember puts a member first in an object, which starts at offset in the body.
func insertMember(object string, offset int, member string) edit {
	if strings.TrimLeft(object[1:], " \t\r\n")[0] != '}' {
		member += ","
	}
	return edit{offset: offset + len("{"), text: member}
}
