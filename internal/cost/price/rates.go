package price

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/weir/weir/internal/cost/llm"
)

// kind is a kind of token, in the order of [policy.TokenKinds].
type kind int

const (
	input kind = iota
	cacheRead
	cacheWrite
	cacheWrite1h
	audioInput
	output
	reasoning
	audioOutput
	imageOutput
	kindCount
)

func byKind(u llm.Usage) [kindCount]int64 {
	return [...]int64{
		u.Prompt, u.CacheRead, u.CacheWrite, u.CacheWrite1h, u.AudioIn, u.Answer, u.Reasoning, u.AudioOut, u.ImageOut,
	}
}

// plain returns input or output, whichever k is a part of.
func (k kind) plain() kind {
	if k < output {
		return input
	}
	return output
}

// percent is what k costs, of its plain kind, where it has no price. Those for writes to a cache are Anthropic's.
func (k kind) percent() uint64 {
	switch k {
	case cacheWrite:
		return 125
	case cacheWrite1h:
		return 200
	default:
		return 100
	}
}

// maxRate is a dollar for each token.
const maxRate = 1_000_000_000_000_000_000

// place is what one rate is for.
type place struct {
	kind  kind
	above int64 // tokens of input
	tier  string
}

// statedRates are the rates that a model's entry gives. Few give one for every place.
type statedRates map[place]uint64

// price fills in the rest.
func (s statedRates) price() *Price {
	p := &Price{tiers: map[string][]band{"": nil}}
	_, p.pricesWrites = s[place{kind: cacheWrite}]
	steps := []int64{0}
	for at := range s {
		p.tiers[at.tier] = nil
		steps = append(steps, at.above)
	}
	slices.Sort(steps)
	steps = slices.Compact(steps)
	// The standard tier comes first, and in a band input and output come before their parts.
	for _, tier := range slices.Sorted(maps.Keys(p.tiers)) {
		bands := make([]band, len(steps))
		p.tiers[tier] = bands
		for i, above := range steps {
			bands[i].above = above
			for k := range kindCount {
				rate, stated := s[place{k, above, tier}]
				if !stated {
					rate = s.infer(p, tier, i, k)
				}
				bands[i].rates[k] = rate
			}
		}
	}
	return p
}

// infer works out a rate from those before it. It passes on a surcharge for a long prompt or a faster tier,
// and never a discount on a rate that is stated.
func (s statedRates) infer(p *Price, tier string, i int, k kind) uint64 {
	standard := p.tiers[""]
	own := p.tiers[tier]
	plain := k.plain()
	_, isPricedApart := s[place{kind: k}]
	switch {
	case k != plain && !isPricedApart:
		return raise(own[i].rates[plain], k.percent(), 100)
	case k != plain && tier != "":
		return raise(standard[i].rates[k], own[i].rates[plain], standard[i].rates[plain])
	case k != plain:
		return raise(own[i-1].rates[k], own[i].rates[plain], own[i-1].rates[plain])
	case tier != "" && i > 0:
		return raise(standard[i].rates[k], own[0].rates[k], standard[0].rates[k])
	case tier != "":
		return standard[0].rates[k]
	case i > 0:
		return own[i-1].rates[k]
	default:
		return 0 // the output of a model that has none
	}
}

// raise multiplies rate by to/from, if that makes it more.
func raise(rate, to, from uint64) uint64 {
	if to <= from || from == 0 {
		return rate
	}
	high, low := bits.Mul64(rate, to)
	if high >= from {
		return maxRate
	}
	raised, _ := bits.Div64(high, low, from)
	return min(raised, maxRate)
}

// raised returns bands with each rate multiplied by to/from.
func raised(bands []band, to, from uint64) []band {
	bands = slices.Clone(bands)
	for i := range bands {
		for k, rate := range bands[i].rates {
			bands[i].rates[k] = raise(rate, to, from)
		}
	}
	return bands
}
