package llm

import (
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/web/problem"
)

// Reference is a string by which a request names something that the provider has stored, such as an earlier response.
type Reference struct {
	Member string // its name in the request
	ID     string
	Text   []byte // the part of the body that has it, with the quotation marks

	// Optional is the whole member with its comma, if the request means the same without it, or else nil.
	Optional []byte
}

// maxReferenceDepth is far below any request's own structure. Schemas and arguments are not looked into.
const maxReferenceDepth = 32

// References returns those of a request's body. It refuses a body that the provider might read in another way.
func References(body []byte) ([]Reference, *problem.Error) {
	text := trimStart(body)
	if len(text) == 0 {
		return nil, nil
	}
	if text[0] != '{' || !isValid(text) {
		return nil, invalid("The request body is not one JSON object, nested at most 10,000 deep.")
	}
	s := referenceSearch{text: text}
	s.search("", "", member{raw: view(text)}, 0)
	if s.tooDeep {
		return nil, invalid("The request body is nested more than %d deep, apart from its schemas.", maxReferenceDepth)
	}
	return s.found, nil
}

type referenceSearch struct {
	text    []byte
	found   []Reference
	tooDeep bool
}

// search looks through a value, given its name and its object's. The values of an array have the array's name.
func (s *referenceSearch) search(parent, name string, value member, depth int) {
	folded := foldName(name)
	first := value.raw[0]
	switch {
	case first == '"' && mayRefer(parent, folded):
		if id := gjson.Parse(value.raw).Str; refers(folded, id) {
			s.found = append(s.found, Reference{
				Member: strings.Clone(name), ID: strings.Clone(id), Text: s.text[value.offset:][:len(value.raw)],
			})
		}
	case first != '{' && first != '[', isCallersOwn(parent, folded):
	case depth > maxReferenceDepth:
		s.tooDeep = true
	case first == '[':
		for _, m := range members(value.raw) {
			m.offset += value.offset
			s.search(parent, name, m, depth+1)
		}
	default:
		s.searchObject(folded, value, depth)
	}
}

// searchObject also finds the id of a message, a tool call or a tool's output in the input. Those carry their content,
// so they need no id, and clients make up their own.
func (s *referenceSearch) searchObject(name string, object member, depth int) {
	var hasContent bool
	var idMember []byte
	var idIndex int
	start := object.offset + len("{")
	for own, m := range members(object.raw) {
		m.offset += object.offset
		end := m.offset + len(m.raw)
		before := len(s.found)
		s.search(name, own, m, depth+1)
		hasContent = hasContent || own == "role" || own == "call_id"
		if name == "input" && own == "id" && m.raw[0] == '"' && len(s.found) > before {
			idIndex = before
			idMember = s.text[start:end]
			if start == object.offset+len("{") { // the first member has its comma after it
				idMember = s.text[start : end+strings.IndexByte(object.raw[end-object.offset:], ',')+1]
			}
		}
		start = end
	}
	if hasContent && idMember != nil {
		s.found[idIndex].Optional = idMember
	}
}

// foldName gives one spelling to file_id, fileId and FILE_ID, since some server takes each.
func foldName(name string) string {
	return strings.ToLower(strings.ToUpper(strings.ReplaceAll(name, "_", "")))
}

// isCallersOwn is true of a member whose own names mean nothing to the provider, such as a schema.
func isCallersOwn(parent, name string) bool {
	switch name {
	case "parameters", "parametersjsonschema", "schema", "inputschema", "outputschema", "responseschema",
		"responsejsonschema", "inputexamples", "args", "arguments", "response", "metadata", "annotations", "citations":
		return true
	}
	return name == "input" && parent != ""
}

func mayRefer(parent, name string) bool {
	switch name {
	case "previousresponseid", "previousmessageid", "previousinteractionid", "approvalrequestid", "conversation",
		"container", "containerid", "fileid", "fileids", "vectorstoreids", "cachedcontent", "filesearchstorenames",
		"ragcorpus", "ragcorpora", "datastore", "skillid", "tunnelid", "fileuri", "imageurl":
		return true
	case "id":
		return parent == "input" || parent == "conversation" || parent == "container" || parent == "prompt" ||
			parent == "audio"
	case "url":
		return parent == "imageurl"
	case "requestid": // vLLM takes it for the response's id
		return parent == ""
	}
	return false
}

// refers is false of a value that is public.
func refers(name, value string) bool {
	switch name {
	case "skillid":
		return strings.HasPrefix(value, "skill_") // the provider's own have names such as pptx
	case "imageurl", "url":
		return len(value) > 3 && strings.EqualFold(value[:3], "gs:")
	case "fileuri":
		return !isPublicLink(value)
	}
	return value != ""
}

// isPublicLink is false of a link that Google would follow with the account's own rights.
func isPublicLink(link string) bool {
	u, err := url.Parse(link)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return false
	}
	lower := strings.ToLower(u.Host + u.Path)
	return !strings.Contains(lower, "googleapis.com") && !strings.Contains(lower, "google.com")
}

// IsPlainPath reports whether every server reads a path as the same segments, once it is unescaped.
func IsPlainPath(sent string) bool {
	plain, err := url.PathUnescape(sent)
	return err == nil && plain == cleanPath(sent) && !strings.ContainsAny(plain, "?#%")
}
