package middleware

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/cost/meter"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/bodymem"
)

// metering is the part of an exchange that looks at the response's body.
type metering struct {
	enforce.Metered
	reports bool // the body gets extensions.cost
	owner   string

	tap   *meter.Tap
	model *llm.Meter
	asked bool            // Weir asked for the usage, and the caller did not
	hider *llm.UsageHider // if so, and the response is a stream
	// While a body waits for its report, heldStatus is not 0.
	heldStatus int
	held       []byte
	claim      bodymem.Claim // on the memory of held
}

// newMetering returns nil if no limit needs the body. It sees to it that the body will be readable.
func (x *exchange) newMetering() *metering {
	a := &x.admission
	needs := a.Metered()
	if needs.Fields == nil && !needs.Whole && !needs.LLM && !a.ReportsCost() {
		return nil
	}
	m := &metering{Metered: needs, reports: a.ReportsCost()}
	m.owner = a.Owner()
	m.claim = bodymem.Responses.Claim(m.owner)
	r := &x.ownRequest().Request
	r.Header = r.Header.Clone()
	if accepted := r.Header["Accept-Encoding"]; accepted != nil {
		if m.reports {
			accepted = nil
		}
		r.Header.Set("Accept-Encoding", meter.Readable(accepted))
	}
	if m.LLM && a.LLM != nil {
		a.LLM.Rewrite(r)
		m.asked = a.LLM.Asked
	}
	return m
}

// begin is told of the response's head, and may hold it back.
func (m *metering) begin(h http.Header, status int) {
	if m.Fields != nil || m.Whole {
		m.tap = meter.Open(h, m.Fields, m.Whole, m.owner)
	}
	mediaType, _, _ := strings.Cut(strings.ToLower(h.Get("Content-Type")), ";")
	if m.LLM {
		m.model = llm.OpenMeter(h)
	}
	if m.asked && strings.TrimSpace(mediaType) == "text/event-stream" && h.Get("Content-Encoding") == "" {
		m.hider = new(llm.UsageHider)
		h.Del("Content-Length")
	}
	if m.reports && status >= http.StatusOK && h.Get("Content-Encoding") == "" &&
		(mediaType == "application/json" || mediaType == "application/graphql-response+json") {
		m.heldStatus = status
	}
}

func (m *metering) holds() bool { return m != nil && m.heldStatus != 0 }

func (m *metering) write(w http.ResponseWriter, data []byte) (n int, err error) {
	if m.holds() && !m.makeRoom(len(data)) {
		m.release(w) // it goes on without a report
	}
	if m.holds() {
		m.held = append(m.held, data...)
		n = len(data)
	} else if n, err = m.send(w, data); err != nil {
		return n, err
	}
	if m.model != nil {
		m.model.Feed(data)
	}
	if m.tap != nil {
		m.tap.Feed(data)
	}
	return n, nil
}

func (m *metering) send(w http.ResponseWriter, data []byte) (int, error) {
	if m.hider == nil {
		return w.Write(data)
	}
	if _, err := w.Write(m.hider.Filter(data)); err != nil {
		return 0, err
	}
	return len(data), nil
}

// endCall ends a model's answer, and returns nil if it was not read.
func (m *metering) endCall(w http.ResponseWriter) *llm.Reading {
	if m == nil {
		return nil
	}
	if m.hider != nil && len(m.hider.Rest()) > 0 {
		_, _ = w.Write(m.hider.Rest()) // a caller who has gone cannot be told
	}
	return m.model.Close()
}

func (m *metering) makeRoom(n int) bool {
	if len(m.held)+n > meter.MaxDocument {
		return false
	}
	var err error
	m.held, err = m.claim.Grow(m.held, n, meter.MaxDocument)
	return err == nil
}

func (m *metering) release(w http.ResponseWriter) {
	w.WriteHeader(m.heldStatus)
	_, _ = w.Write(m.held) // a caller who has gone cannot be told
	m.heldStatus = 0
	m.free()
}

// free drops a body that is held.
func (m *metering) free() {
	if m != nil {
		m.held = nil
		m.claim.Release()
	}
}

// reading ends the body, and returns nil if it was not read.
func (m *metering) reading() *meter.Reading {
	if m == nil || m.tap == nil {
		return nil
	}
	return m.tap.Close()
}

// report sends a body that was held, with its cost.
func (m *metering) report(w http.ResponseWriter, a *enforce.Admission) {
	actual, known := a.Price.Actual(m.held)
	if !known && m.heldStatus >= http.StatusBadRequest {
		actual = 0
	}
	if body, ok := a.CostReport(actual, true).AddTo(m.held); ok {
		m.held = body
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		w.Header().Del("Etag")
	}
	m.release(w)
}
