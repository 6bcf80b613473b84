package policy

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// operationTypes are the types of a GraphQL operation.
var operationTypes = []string{"query", "mutation", "subscription"}

var costMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"}

// OfMethod returns what a request costs where no route gives a cost.
func (c *Cost) OfMethod(method string) int64 {
	if c.Methods == nil {
		return c.Default
	}
	if cost, priced := c.Methods[strings.ToUpper(method)]; priced {
		return cost
	}
	return c.Default
}

// NeedsQuery reports whether the cost depends on a request's GraphQL query.
func (c *Cost) NeedsQuery() bool { return c.GraphQL || c.Operations != nil }

// LeastOperation returns the cost of the cheapest type of operation.
func (c *Cost) LeastOperation() int64 {
	return slices.Min(slices.Collect(maps.Values(c.Operations)))
}

// DescribeOperations returns text such as "query 1, mutation 5, subscription 1".
func (c *Cost) DescribeOperations() string {
	return strings.Join(convert(operationTypes, func(name string) string {
		return fmt.Sprint(name, " ", c.Operations[name])
	}), ", ")
}

func readMethodCosts(r *reader, l *Limit, e entry) {
	l.Cost.Methods = l.readCostsBy(r, e, costMethods, "costs by method, such as {POST: 5}")
	get, hasGet := l.Cost.Methods[http.MethodGet]
	if _, hasHead := l.Cost.Methods[http.MethodHead]; hasGet && !hasHead {
		l.Cost.Methods[http.MethodHead] = get // servers do the same work for both
	}
}

func readOperationCosts(r *reader, l *Limit, e entry) {
	l.Cost.Operations = l.readCostsBy(r, e, operationTypes, "costs by type of operation, such as {mutation: 5}")
	for _, name := range operationTypes {
		if _, priced := l.Cost.Operations[name]; !priced {
			l.Cost.Operations[name] = 1
		}
	}
	l.Cost.Default = l.Cost.LeastOperation()
	checkPriced(r, l, "a cost by operations")
}

// readCostsBy reads a mapping from some of names, in any letter case, to costs.
func (l *Limit) readCostsBy(r *reader, e entry, names []string, wanted string) map[string]int64 {
	entries, _ := mapping(r, e, wanted)
	costs := make(map[string]int64, len(entries))
	for _, child := range entries {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, child.Key) })
		if i < 0 {
			r.errs.Add(child.Pos, "%s: %s is not one of %s", e.Key, quote(child.Key), strings.Join(names, ", "))
			continue
		}
		costs[names[i]] = scalar(r, child, l.parseWhole)
	}
	return costs
}
