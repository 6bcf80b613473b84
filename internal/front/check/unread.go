package check

import (
	"net/http"
	"slices"

	"github.com/weir/weir/internal/enforce"
)

// warnOfUnreadCosts logs, once for each, the limits whose response_json nothing has stood in for.
// The service never sees a response's body, so these keep their estimates.
func (s *Service) warnOfUnreadCosts(charges []enforce.Charge, o *enforce.Outcome) {
	if o.Status == 0 || o.Status >= http.StatusMultipleChoices {
		return // no cost is expected
	}
	for _, limit := range s.enforcer.Policy().Limits {
		if limit.Cost.ResponseJSON == nil {
			continue
		}
		charged := slices.ContainsFunc(charges, func(c enforce.Charge) bool { return c.Op.Space.Name == limit.CountsName() })
		_, byName := o.Costs[limit.Name]
		_, byUnit := o.Costs[limit.Unit]
		if !charged || byName || byUnit || o.Header.Get(limit.Cost.ResponseHeader) != "" {
			continue
		}
		if _, warned := s.unread.LoadOrStore(limit.Name, true); !warned {
			s.enforcer.Logger().Warn("a request was settled with no cost, and only the proxy reads response_json, so the "+
				"estimate stands; give the cost with setCost, set_cost or /v1/settle", "limit", limit.Name)
		}
	}
}
