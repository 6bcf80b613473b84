// Package price says what a call to a model costs.
//
// [Load] reads a policy's prices, and its file in the format of LiteLLM's model_prices_and_context_window.json.
// [Table.Find] gives a model's [Price], whose Cost turns tokens into billionths of a dollar.
//
// A token can cost less than a billionth, so rates are whole numbers of 10^-18 dollars. A call's cost is
// summed exactly, and rounded up once.
package price

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/policy"
)

// Table is the prices of models. It never changes. A nil Table has none.
type Table struct {
	own      []ownPrice // in the policy's order
	listed   map[string]*Price
	provider string
}

type ownPrice struct {
	glob  string
	price *Price
}

// Load returns nil for a policy that has no prices.
func Load(p *policy.Prices) (*Table, error) {
	if p.File == "" && p.Models == nil {
		return nil, nil //nolint:nilnil // a nil Table is an empty one
	}
	t := &Table{provider: p.Provider}
	for _, m := range p.Models {
		stated := statedRates{}
		for i, name := range policy.TokenKinds {
			if perMillion, given := m.PerMillion[name]; given {
				stated[place{kind: kind(i)}] = uint64(perMillion) * (unitsPerBillionth / 1_000_000)
			}
		}
		t.own = append(t.own, ownPrice{m.Glob, stated.price()})
	}
	if p.File == "" {
		return t, nil
	}
	var err error
	if t.listed, err = readFile(p.File); err != nil {
		return nil, err
	}
	return t, nil
}

// makers are the prefixes under which the file lists the models of the APIs that Weir knows.
var makers = [...]string{"gemini/", "", "openai/", "anthropic/"}

// Find returns nil for a model with no price. It never shortens a name, since a longer one may be a dearer model.
// Only the name chooses the price, and not the API's format, which is the caller's to pick.
func (t *Table) Find(model string) *Price {
	if t == nil || model == "" {
		return nil
	}
	model = strings.ToLower(model)
	if i := slices.IndexFunc(t.own, func(own ownPrice) bool { return own.glob == model }); i >= 0 {
		return t.own[i].price
	}
	for _, own := range t.own {
		if policy.MatchesGlob(own.glob, model) {
			return own.price
		}
	}
	return t.findListed(model)
}

func (t *Table) findListed(model string) *Price {
	if t.provider != "" {
		if p := t.listed[t.provider+"/"+model]; p != nil {
			return p
		}
	}
	for _, prefix := range makers {
		if p := t.listed[prefix+model]; p != nil {
			return p
		}
	}
	return nil
}

// LongestAnswer returns the most tokens that a model makes in one answer, or 0 if the file does not say.
func (t *Table) LongestAnswer(model string) int64 {
	if t == nil {
		return 0
	}
	if p := t.findListed(strings.ToLower(model)); p != nil {
		return p.longest
	}
	return 0
}

// Price is what one model costs.
type Price struct {
	tiers        map[string][]band // by service tier, where "" is the standard one
	perCall      uint64
	pricesWrites bool  // a write to a cache has a stated price
	longest      int64 // answer, in tokens, or 0
}

// ChargesWrites reports whether the model has a price of its own for writing to a cache. It is false of nil.
func (p *Price) ChargesWrites() bool { return p != nil && p.pricesWrites }

// band is the rates of a call whose input is more than so many tokens. They apply to all of its tokens.
type band struct {
	above int64
	rates [kindCount]uint64
}

const unitsPerBillionth = 1_000_000_000

// Cost returns billionths of a dollar, up to [algo.MaxAmount]. A service tier with no prices has the standard ones.
func (p *Price) Cost(used llm.Usage, serviceTier string) int64 {
	bands := p.tiers[serviceTier]
	if bands == nil {
		bands = p.tiers[""]
	}
	i := len(bands) - 1
	for i > 0 && used.Input() <= bands[i].above {
		i--
	}
	high := uint64(0)
	low := uint64(unitsPerBillionth - 1) // rounds up
	if used != (llm.Usage{}) {
		low += p.perCall
	}
	for k, tokens := range byKind(used) {
		// Tokens are below 2^63 and rates below 2^60, so the sum fits in 128 bits.
		productHigh, productLow := bits.Mul64(uint64(max(tokens, 0)), bands[i].rates[k])
		var carry uint64
		low, carry = bits.Add64(low, productLow, 0)
		high += productHigh + carry
	}
	if high >= unitsPerBillionth {
		return algo.MaxAmount
	}
	cost, _ := bits.Div64(high, low, unitsPerBillionth)
	return int64(min(cost, algo.MaxAmount))
}
