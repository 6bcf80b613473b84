package check

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/money"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/readahead"
)

const (
	maxCheckBytes  = readahead.MaxRead * 3 / 2 // the largest body that is read, in base64, and its headers
	maxSettleBytes = 1 << 20
)

// input is the body of a request to the service. It keeps the first thing that is found wrong with it.
type input struct {
	fields  problem.Object
	err     *problem.Error // the call is wrong
	refusal *problem.Error // the request that it describes is, which an end user can bring about
}

// readInput reads an object that has no fields but those named.
func readInput(w http.ResponseWriter, r *http.Request, maxBytes int64, names ...string) (*input, *problem.Error) {
	fields, err := problem.ReadObject(w, r, maxBytes, names...)
	return &input{fields: fields}, err
}

// reject never repeats the value, which may be a credential.
func (in *input) reject(field, fault string) {
	if in.err == nil {
		in.err = problem.Invalid("The field %.80q %s.", field, fault)
	}
}

// refuse is reject for a value that a program may only be passing on.
func (in *input) refuse(field, fault string) {
	if in.refusal == nil {
		in.refusal = problem.Invalid("The field %.80q %s.", field, fault)
	}
}

// isAbsent is also true of null, which is how many languages write what they lack.
func isAbsent(raw json.RawMessage) bool { return raw == nil || string(raw) == "null" }

// read returns raw as a T, and false if it is absent or of another type.
func read[T any](in *input, field string, raw json.RawMessage, want string) (value T, ok bool) {
	if isAbsent(raw) {
		return value, false
	}
	if json.Unmarshal(raw, &value) != nil {
		in.reject(field, want)
		return value, false
	}
	return value, true
}

// textOf returns a string's text, and false for any other value. The text holds on to none of the call's memory.
func textOf(value gjson.Result) (text string, ok bool) {
	if value.Type != gjson.String {
		return "", false
	}
	if !strings.Contains(value.Raw, `\u`) && utf8.ValidString(value.Str) {
		return strings.Clone(value.Str), true
	}
	// Only encoding/json is sure to replace a broken character, and nothing beside it.
	var mended string
	err := json.Unmarshal([]byte(value.Raw), &mended)
	return mended, err == nil
}

func (in *input) text(field string) string {
	value := gjson.ParseBytes(in.fields[field])
	text, ok := textOf(value)
	if !ok && value.Type != gjson.Null {
		in.reject(field, "must be a string")
	}
	return text
}

// base64 returns the bytes that a field stands for, and false if it is absent or wrong.
func (in *input) base64(field string) ([]byte, bool) {
	const want = "must be a string in base64, with padding"
	raw := in.fields[field]
	if isAbsent(raw) || raw[0] != '"' || bytes.IndexByte(raw, '\\') >= 0 {
		return read[[]byte](in, field, raw, want)
	}
	// With no escapes to undo, encoding/json need not scan so large a text again.
	data, err := base64.StdEncoding.AppendDecode(nil, raw[1:len(raw)-1])
	if err != nil {
		in.reject(field, want)
	}
	return data, err == nil
}

func (in *input) flag(field string) bool {
	raw := in.fields[field]
	if !isAbsent(raw) && string(raw) != "true" && string(raw) != "false" {
		in.reject(field, "must be true or false")
	}
	return string(raw) == "true"
}

// members calls visit for each member of an object, until something is wrong.
func (in *input) members(field string, visit func(name string, value gjson.Result)) {
	object := gjson.ParseBytes(in.fields[field])
	if !object.IsObject() {
		if object.Type != gjson.Null {
			in.reject(field, "must be an object")
		}
		return
	}
	object.ForEach(func(key, value gjson.Result) bool {
		name, _ := textOf(key)
		visit(name, value)
		return in.err == nil
	})
}

// whole reads a whole number, also where it is written as 800.0 or 1e3.
func (in *input) whole(field string, raw json.RawMessage, least, most int64, want string) (int64, bool) {
	n, ok := read[float64](in, field, raw, want)
	if ok && (n < float64(least) || n > float64(most) || n != float64(int64(n))) {
		in.reject(field, want)
		return 0, false
	}
	return int64(n), ok
}

// costs reads the field "cost". Each name must be a limit's or a unit, in the policy or among the charges.
func (in *input) costs(p *policy.Policy, charges []enforce.Charge) (costs map[string]int64) {
	in.members("cost", func(name string, value gjson.Result) {
		path := "cost." + name
		charged := func(c enforce.Charge) bool { return c.Op.Space.Name == name || c.Unit == name }
		if name == "" || !p.HasCost(name) && !slices.ContainsFunc(charges, charged) {
			in.reject(path, "is not the name or the unit of any limit")
		}
		if cost, ok := in.cost(path, json.RawMessage(value.Raw), p.CurrencyOf(name)); ok {
			if costs == nil {
				costs = map[string]int64{}
			}
			costs[name] = cost
		}
	})
	return costs
}

// cost reads a number and rounds it up, as the proxy does. For a limit in money, it reads a number of dollars.
func (in *input) cost(field string, raw json.RawMessage, c money.Currency) (int64, bool) {
	if !c.IsMoney() || isAbsent(raw) {
		const want = "must be a number from 0 to 10^12"
		n, ok := read[float64](in, field, raw, want)
		if ok && (n < 0 || n > algo.MaxAmount) {
			in.reject(field, want)
			return 0, false
		}
		return int64(math.Ceil(n)), ok
	}
	cost, err := money.ParseCost(strings.Trim(string(raw), `"`))
	if err != nil || cost > algo.MaxAmount {
		in.reject(field, "must be dollars from 0 to 1000")
		return 0, false
	}
	return cost, true
}
