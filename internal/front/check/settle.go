package check

import (
	"errors"
	"net/http"

	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/problem"
)

type settleAnswer struct {
	Settled  bool `json:"settled"`
	Repeated bool `json:"repeated"`
}

func (s *Service) settle(w http.ResponseWriter, r *http.Request) *problem.Error {
	in, wrong := readInput(w, r, maxSettleBytes, "receipt", "status", "cost", "usage", "headers")
	if wrong != nil {
		return wrong
	}
	text := in.text("receipt")
	if text == "" {
		in.reject("receipt", "must be the receipt that /v1/check gave")
	}
	status, _ := in.whole("status", in.fields["status"], 100, 599, "must be an HTTP status, from 100 to 599")
	if in.err != nil {
		return in.err
	}
	issued, err := s.receipts.read(r.Context(), text)
	if err != nil {
		return s.notSettled(err)
	}
	costs := in.costs(s.enforcer.Policy(), issued.charges)
	outcome := enforce.Outcome{Status: int(status), Costs: costs, Usage: in.usage(), Header: in.header()}
	if in.err != nil {
		return in.err
	}
	repeated, err := s.receipts.settle(r.Context(), issued, outcome)
	if err != nil {
		return s.notSettled(err)
	}
	s.warnOfUnreadCosts(issued.charges, &outcome)
	problem.WriteJSON(w, settleAnswer{Settled: true, Repeated: repeated})
	return nil
}

func (s *Service) notSettled(err error) *problem.Error {
	switch {
	case errors.Is(err, errMalformed), errors.Is(err, errForeign):
		return problem.New(http.StatusBadRequest, "invalid_receipt", `The field "receipt" is not valid: %v.`, err)
	case errors.Is(err, errExpired):
		return problem.New(http.StatusGone, "receipt_expired", "The charges stand: %v.", err)
	case errors.Is(err, errElsewhere):
		return problem.New(http.StatusConflict, "receipt_not_here", "The charges stand: %v.", err)
	}
	// The cause goes to the log alone, since it names inner addresses.
	s.unsettled.Error(err.Error())
	return problem.Unavailable("The store did not answer. It is safe to send the receipt again.")
}

// usage reads the field "usage", which is an LLM provider's own object.
func (in *input) usage() *llm.Usage {
	raw := in.fields["usage"]
	if isAbsent(raw) {
		return nil
	}
	used, ok := llm.ParseUsage(raw)
	if !ok {
		in.reject("usage", `must be the response's "usage" or "usageMetadata", and count some tokens`)
	}
	return &used
}
