// Package graphql prices a GraphQL request before it runs, and the response after.
//
// [Load] turns a schema into a pricing rule for each field. [Read] or [ReadUpload] finds what a request asks to run.
// A [Pricer] parses its query, and plans it as a server would run it with every page full. The plan gives the
// [Price], and [Price.Actual] walks the response beside the plan to find what was really used.
//
// It checks only what a price depends on. Full validation is the upstream's job, and takes more than linear time.
package graphql

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/weir/weir/internal/textfile"
	"github.com/weir/weir/internal/web/problem"
)

// The limits of one request. The manual states them.
const (
	MaxRequestBytes = 1 << 20

	maxQueryBytes = 256 << 10
	maxTokens     = 15_000
	maxNameBytes  = 256
	maxDepth      = 64
	maxBatch      = 100
	maxSteps      = 250_000
)

// The codes of the errors.
const (
	codeInvalid     = "invalid_query"
	CodeTooLarge    = "query_too_large"
	CodeUnpriceable = "unpriceable_request"
	codeTooCostly   = "cost_exceeds_limit"
)

// refuse says why a request has no price. The caller is at fault, and waiting does not help.
func refuse(code, format string, args ...any) *problem.Error {
	return problem.New(http.StatusBadRequest, code, format, args...)
}

// firstFault keeps the first reason to refuse a request, so that the steps of a stage need not each return an error.
// What the stage makes after a fault is thrown away.
type firstFault struct{ err *problem.Error }

func (f *firstFault) fail(code, format string, args ...any) {
	if f.err == nil {
		f.err = refuse(code, format, args...)
	}
}

// failAt is fail for a place in the query.
func (f *firstFault) failAt(at *ast.Position, format string, args ...any) {
	f.fail(codeInvalid, "line %d, column %d: %s", at.Line, at.Column, fmt.Sprintf(format, args...))
}

// Pricer prices requests against one schema. It is safe for concurrent use.
type Pricer struct {
	schema    *schema
	maxCost   int64
	documents *documentCache
}

// Load reads a schema in the GraphQL schema language. The model is "github" or "fields". A maxCost of 0 sets no cap.
func Load(schemaPath, model string, maxCost int64) (*Pricer, error) {
	if model != "github" && model != "fields" {
		return nil, fmt.Errorf("there is no cost model %q; want github or fields", model)
	}
	text, err := textfile.Read(schemaPath, maxSchemaBytes)
	if err != nil {
		return nil, err
	}
	s, err := parseSchema(schemaPath, text, model == "github")
	if err != nil {
		return nil, err
	}
	return &Pricer{schema: s, maxCost: maxCost, documents: newDocumentCache()}, nil
}

// Price prices a request. If it needs the text of an automatic persisted query, its error has [CodeUnknownHash].
func (p *Pricer) Price(req Request) (*Price, *problem.Error) { return p.price(req, new(budget)) }

// PriceQuery prices one query. The variables are a JSON object, or empty.
func (p *Pricer) PriceQuery(query, operationName string, variables []byte) (*Price, *problem.Error) {
	var r reader
	c := call{query: query, operationName: operationName}
	c.variables = r.object(bytes.TrimPrefix(variables, []byte(byteOrderMark)), "variables")
	if r.err != nil {
		return nil, r.err
	}
	return p.price(Request{calls: []call{c}}, new(budget))
}

func (p *Pricer) price(req Request, steps *budget) (*Price, *problem.Error) {
	price := &Price{github: p.schema.github, batch: req.batch}
	var unknown *problem.Error
	for i, c := range req.calls {
		c.mayAskForText = !req.BodyUnseen
		op, err := p.priceCall(c, steps)
		if err != nil && err.Code == CodeUnknownHash {
			unknown = err
			continue // the rest of a batch may have texts to learn
		}
		if err != nil {
			if req.batch {
				err.Detail = fmt.Sprintf("operation %d of the batch: %s", i+1, err.Detail)
			}
			return nil, err
		}
		if c.variablesInDoubt {
			c.variables = nil
			other, err := p.priceCall(c, steps)
			switch {
			case err != nil && err.Code != codeInvalid:
				return nil, err
			case err == nil && other.cost > op.cost:
				op = other
			}
			op.opaque = true
		}
		price.operations = append(price.operations, op)
		price.Cost = add(price.Cost, op.cost)
		price.Nodes = add(price.Nodes, op.root.nodes)
		if p.schema.github {
			price.Fetches = add(price.Fetches, op.root.work)
		}
	}
	price.Cost = max(price.Cost, minCost)
	switch {
	case unknown != nil:
		return nil, unknown
	case price.Cost == tooMany || price.Nodes == tooMany || price.Fetches == tooMany:
		return nil, refuse(codeTooCostly, "the request asks for more than can be counted; ask for smaller pages")
	case p.maxCost > 0 && price.Cost > p.maxCost:
		return nil, refuse(codeTooCostly, "the request costs %d points, and one request may cost at most %d",
			price.Cost, p.maxCost)
	}
	return price, nil
}

func (p *Pricer) priceCall(c call, steps *budget) (operation, *problem.Error) {
	doc, err := p.documentOf(c, steps)
	if err != nil {
		return operation{}, err
	}
	if doc == nil && c.isHashAlone() && c.mayAskForText {
		return operation{}, unknownHash()
	}
	if doc == nil || c.hasID {
		if p.maxCost == 0 {
			return operation{}, refuse(CodeUnpriceable, "the text of this persisted query is unknown; send the text alone")
		}
		if doc == nil {
			return operation{cost: p.maxCost, root: &selection{}, opaque: true}, nil
		}
	}
	root, err := plan(p.schema, doc, c, steps)
	if err != nil {
		return operation{}, err
	}
	op := operation{cost: max(root.work, minCost), root: root, hashAlone: c.isHashAlone()}
	if p.schema.github {
		if root.nodes > githubMaxNodes {
			return operation{}, refuse(codeTooCostly, "the query asks for more than %d nodes; ask for smaller pages",
				githubMaxNodes)
		}
		op.cost = max((root.work+githubFetchesPerPoint/2)/githubFetchesPerPoint, minCost)
	}
	if c.hasID { // the upstream may run the text, or whatever the id stands for
		op.cost = max(op.cost, p.maxCost)
		op.opaque = true
		return op, nil
	}
	definition, _ := doc.operation(c.operationName) // plan has found it
	op.kind = string(definition.Operation)
	return op, nil
}

// documentOf returns nil for a persisted query whose text is unknown.
func (p *Pricer) documentOf(c call, steps *budget) (*document, *problem.Error) {
	if c.query == "" {
		if c.hash == "" && !c.hasID {
			return nil, refuse(codeInvalid, "the request has no query")
		}
		return p.documents.get(c.hash), nil
	}
	hash := hashOf(c.query)
	if c.hash != "" && c.hash != hash {
		// An upstream that believed it would later run this text for the price of another.
		return nil, refuse(CodeUnpriceable, "sha256Hash is not the SHA-256 hash of the query")
	}
	doc := p.documents.get(hash)
	if doc == nil {
		var err *problem.Error
		if doc, err = parseDocument(c.query); err != nil {
			return nil, err
		}
		p.documents.add(hash, doc)
	}
	return doc, steps.spend(doc.tokens)
}

// budget counts the steps taken for one request. Merging fields can take exponential time, so it has to be bounded.
type budget int

func (b *budget) spend(steps int) *problem.Error {
	*b += budget(steps)
	if *b > maxSteps {
		return refuse(CodeTooLarge, "the request takes more than %d steps to price; split it", maxSteps)
	}
	return nil
}
