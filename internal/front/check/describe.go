package check

import (
	"bytes"
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/request"
)

// request returns the request that the input describes. Nothing in it comes from the service's own client.
func (in *input) request(p *policy.Policy) *request.Request {
	d := request.Description{
		Method: in.text("method"), Target: in.text("path"), Host: in.text("host"), Header: in.header(), Client: in.text("ip"),
	}
	d.Host = cmp.Or(d.Host, d.Header.Get("Host"), d.Header.Get(":authority"))
	in.splitURL(&d)
	can := request.Everything
	if in.flag("caller_waits") {
		can &^= request.Wait
	}
	req, fault := d.Build(can)
	if fault != nil {
		in.refuse(string(fault.Part), fault.Want)
		return nil
	}
	in.setBody(req)
	req.Caller = in.caller()
	req.Costs = in.costs(p, nil)
	req.Lease = in.hold()
	return req
}

// splitURL takes the host out of a target that is a whole URL, which HTTP lets any client send.
func (in *input) splitURL(d *request.Description) {
	scheme, rest, _ := strings.Cut(d.Target, "://")
	if !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") {
		return
	}
	end := strings.IndexAny(rest+"/", "/?")
	host := rest[:end]
	// Frameworks differ on which of two hosts counts.
	if host == "" || !httpguts.ValidHostHeader(host) || d.Host != "" && !strings.EqualFold(d.Host, host) {
		in.refuse("path", "is a URL, so it must have the request's host")
	}
	d.Host = host
	d.Target = "/" + strings.TrimPrefix(rest[end:], "/")
}

func (in *input) header() http.Header {
	h := http.Header{}
	in.members("headers", func(name string, values gjson.Result) {
		// Node shows HTTP/2's pseudo-headers, such as :path, among the others.
		if !httpguts.ValidHeaderFieldName(strings.TrimPrefix(name, ":")) {
			in.refuse("headers."+name, "is not a header's name")
		}
		add := func(_, value gjson.Result) bool {
			if text, ok := textOf(value); ok {
				h.Add(name, strings.Trim(text, " \t"))
			} else if value.Type != gjson.Null {
				in.reject("headers."+name, "must be a string or a list of strings")
			}
			return true
		}
		if values.IsArray() {
			values.ForEach(add)
		} else {
			add(gjson.Result{}, values)
		}
	})
	return h
}

// setBody gives the request whichever body the input has, or notes that it has one elsewhere.
func (in *input) setBody(req *request.Request) {
	withheld := in.flag("has_body")
	body := in.fields["body"]
	sent, isSent := in.base64("body_base64")
	switch {
	case isSent && !isAbsent(body):
		in.reject("body_base64", `cannot be given with "body"`)
	case isSent:
		req.SetBody(bytes.NewReader(sent), int64(len(sent)))
	case !isAbsent(body):
		if body[0] == '"' {
			text, _ := read[string](in, "body", body, "must be a string")
			body = []byte(text)
		} else { // it was parsed already
			req.Header.Set("Content-Type", "application/json")
		}
		req.Header.Del("Content-Encoding") // JSON cannot carry what is still compressed
		req.SetBody(bytes.NewReader(body), int64(len(body)))
	case withheld:
		length, err := strconv.ParseInt(req.Header.Get("Content-Length"), 10, 64)
		if err != nil || length <= 0 {
			length = -1
		}
		req.WithholdBody(length)
	}
}

func (in *input) caller() *request.Caller {
	caller := &request.Caller{Source: "attributes"}
	seen := map[policy.Attr]bool{}
	in.members("attributes", func(name string, given gjson.Result) {
		path := "attributes." + name
		value, ok := textOf(given)
		if !ok && given.Type != gjson.Null {
			in.reject(path, "must be a string")
		}
		attr, err := policy.ParseAttr(name)
		if err != nil || !caller.Set(attr.String(), value) {
			in.reject(path, "is not an attribute; choose from tenant, user, key, plan and attr.NAME")
		} else if seen[attr] {
			in.reject(path, "is given twice, whatever the letter case")
		}
		seen[attr] = true
	})
	return caller.OrNil()
}

func (in *input) hold() time.Duration {
	const want = `must be a duration from 1ms to 1h, such as "30s" or "5min"`
	text, ok := read[string](in, "hold", in.fields["hold"], want)
	if !ok {
		return defaultHold
	}
	hold, err := policy.ParseDuration(text)
	if err != nil || hold < time.Millisecond || hold > maxHold {
		in.reject("hold", want)
	}
	return hold
}
