package policy

import (
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/money"
	"github.com/weir/weir/internal/policy/yamltree"
)

// currencyOf tells from a limit's own numbers whether it counts money. All its other amounts must then agree.
func currencyOf(s Source) money.Currency {
	for _, key := range []string{"rate", "quota", "credits"} {
		child, found := s.child(key)
		if found && (isDollars(child.entry.Value.Text) || key == "credits" && namesCurrency(child.entry.Value.Text)) {
			return money.USD
		}
	}
	return ""
}

func isDollars(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, "$") && !bareReference.MatchString(text)
}

func namesCurrency(text string) bool {
	return strings.EqualFold(strings.TrimSpace(text), string(money.USD))
}

// parseAmountIn reads an amount of a limit, which is at most most if it is money. Money needs its sign,
// so that a number that was meant as tokens is never taken for dollars.
func parseAmountIn(c money.Currency, text string, most int64) (*big.Rat, error) {
	switch {
	case !c.IsMoney() && isDollars(text):
		return nil, fmt.Errorf("%s is money, and the limit counts none; one that does has quota: $50/month or credits: USD",
			quote(text))
	case !c.IsMoney():
		return parseAmount(text)
	case !isDollars(text) && text != "0":
		return nil, fmt.Errorf("the limit counts money, so %s needs a dollar sign, as in $50", quote(text))
	}
	amount, err := parseDollars(text, most)
	return big.NewRat(amount, 1), err
}

func parseDollars(text string, most int64) (int64, error) {
	amount, err := money.Parse(text)
	if err == nil && amount > most {
		return 0, fmt.Errorf("%s is more than %s, which is the most here", quote(text), money.USD.Format(most))
	}
	return amount, err
}

// parseWhole reads a cost or a burst.
func (l *Limit) parseWhole(text string) (int64, error) { return l.parseUpTo(text, algo.MaxAmount) }

func (l *Limit) parseUpTo(text string, most int64) (int64, error) {
	if !l.Currency.IsMoney() && !isDollars(text) {
		return parseCount(text)
	}
	amount, err := parseAmountIn(l.Currency, text, most)
	if err != nil {
		return 0, err
	}
	return amount.Num().Int64(), nil
}

// checkMoney makes sure that each request under a limit in money has a cost in money.
func (d *draft) checkMoney(r *reader, f found) {
	if f.has("unit") {
		r.errs.Add(f.entries["unit"].Pos, "a limit in money counts dollars; remove unit")
	}
	cost, _ := d.Source.child("cost")
	isUnpriced := func(named *Route) bool {
		_, priced := d.Cost.Routes[named]
		return !priced
	}
	switch {
	case f.faulty["cost"]:
	case !f.has("cost"):
		r.errs.Add(d.Source.Pos(), "%s counts money, so it needs a cost, such as cost: llm or cost: $0.002", d.title)
	case d.Cost.NeedsQuery() || d.Cost.RequestJSON != nil || d.Cost.ResponseJSON != nil:
		r.errs.Add(d.Source.Pos("cost"), "cost: that counts whole units, and the limit counts money; "+
			"write llm, an amount such as $0.002, or an estimate with a response_header in dollars")
	case cost.entry.Value.Kind != yamltree.Map || cost.has("default") || cost.has("estimate"):
	case d.Routes == nil || slices.ContainsFunc(d.Routes, isUnpriced):
		r.errs.Add(d.Source.Pos("cost"), "cost: some requests have no price; add a default, such as $0.002 or $0")
	default:
		d.Cost.Default = 0 // each route has its own
	}
}

// CurrencyOf returns the currency of the limit with that name, and none if there is no such limit.
func (p *Policy) CurrencyOf(name string) money.Currency {
	for _, limit := range p.Limits {
		if limit.IsNamed(name) {
			return limit.Currency
		}
	}
	return ""
}

// HasMoney reports whether any limit counts money.
func (p *Policy) HasMoney() bool {
	return slices.ContainsFunc(p.Limits, func(l *Limit) bool { return l.Currency.IsMoney() })
}
