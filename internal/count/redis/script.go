package redis

import (
	"embed"
	"encoding/binary"
	"io/fs"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/redis/conn"
)

//go:embed lua
var luaFiles embed.FS

var script = joinLua("0*.lua", "4*.lua", "lazy/open.lua", "[1-3]*.lua", "5*.lua", "lazy/close.lua", "6*.lua")

// joinLua returns the script that the files in lua/ make which match the patterns, in that order.
func joinLua(patterns ...string) func() *conn.Script {
	return sync.OnceValue(func() *conn.Script {
		var source []byte
		for _, pattern := range patterns {
			names, _ := fs.Glob(luaFiles, "lua/"+pattern) // embedded files cannot fail
			for _, name := range names {
				text, _ := luaFiles.ReadFile(name)
				source = append(source, text...)
			}
		}
		return conn.NewScript(string(source))
	})
}

// maxBatch is the most ops in one run of the script, which counts them in bytes.
// It also keeps Redis from being blocked for more than about a millisecond.
const maxBatch = 255

// The bytes of an op in the script's program.
const (
	opKey = iota
	opParams
	opCalls
	opEndsKey
	opBytes
)

// The script has four verbs beside count's.
const (
	// force adds to a count whether or not it fits: what was served while Redis was away.
	force = count.Reset + 1 + iota
	// restore puts back a state, unless Redis has one as recent.
	restore
	// fill puts back a recorded count, unless Redis has any for that period.
	fill
	// raise is fill, and also lifts a lower count.
	raise
)

// step is an op in a batch.
type step struct {
	count.Op
	verb     count.Verb
	now      int64
	endsCall bool
}

func appendSteps(steps []step, call count.Call) []step {
	for i, op := range call.Ops {
		steps = append(steps, step{Op: op, verb: call.Verb, now: call.Now, endsCall: i == len(call.Ops)-1})
	}
	return steps
}

// params is everything about a step but its counter. Steps mostly have the same ones,
// so a batch sends each set once, and its steps refer to them by number.
type params struct {
	rule             *algo.Rule
	now, cost, lease int64
	mark, charged    int64
	verb             count.Verb
	shadow, regional bool
}

func (s *step) params() params {
	return params{s.Rule, s.now, s.Cost, s.Lease, s.Charge.Mark, s.Charge.Cost, s.verb, s.Shadow, s.Regional}
}

// counterID names a counter.
type counterID struct {
	space [2]uint64
	key   string
}

// encoder holds the scratch space that turns steps into the script's arguments.
type encoder struct {
	keyIndex map[counterID]byte
	params   []params
	text     []byte
	ends     []int // where each argument ends in text
	program  []byte
	lasting  []int // the keys, from 0, of quotas and lockouts
}

var encoders = sync.Pool{New: func() any { return &encoder{keyIndex: make(map[counterID]byte)} }}

// encode returns the run that carries out steps under id. It gives each key its floor from known.
func (e *encoder) encode(prefix string, steps []step, id batchID, known *known) run {
	e.lasting = e.lasting[:0]
	e.params = e.params[:0]
	e.text = e.text[:0]
	e.ends = e.ends[:0]
	e.program = e.program[:0]
	for i := range steps {
		if s := &steps[i]; continuesRun(steps, i) {
			e.program[len(e.program)-opBytes+opCalls]++
		} else {
			e.program = append(e.program, e.indexKey(prefix, s), e.indexParams(s), flag(s.endsCall), 0)
		}
	}
	clear(e.keyIndex)
	var seen [maxBatch + 1]bool
	for i := len(e.program) - opBytes; i >= 0; i -= opBytes {
		key := e.program[i+opKey]
		e.program[i+opEndsKey] = flag(!seen[key])
		seen[key] = true
	}
	counters := len(e.ends)
	if id.Number > 0 {
		e.addArgument(id.appendKey(e.text, prefix))
	}
	keyCount := len(e.ends)
	e.addArgument(append(e.text, e.program...))
	e.addArgument(e.appendFloors(appendNumbers(e.text, id.Number, int64(keepLaneRecord.Seconds())), counters, known))
	for i := range e.params {
		e.addArgument(appendParams(e.text, &e.params[i]))
	}

	all := make([]string, len(e.ends))
	text := string(e.text)
	start := 0
	for i, end := range e.ends {
		all[i] = text[start:end]
		start = end
	}
	return run{id: id, keys: all[:keyCount], args: all[keyCount:], steps: steps}
}

// appendFloors adds nothing unless some key lasts.
func (e *encoder) appendFloors(text []byte, counters int, known *known) []byte {
	if len(e.lasting) == 0 {
		return text
	}
	known.mu.Lock()
	defer known.mu.Unlock()
	now := known.now()
	start := 0
	lasting := e.lasting
	for key, end := range e.ends[:counters] {
		var floor int64
		if len(lasting) > 0 && lasting[0] == key {
			floor = known.floor(text[start:end], now)
			lasting = lasting[1:]
		}
		text = appendNumbers(text, floor)
		start = end
	}
	return text
}

func (e *encoder) addArgument(text []byte) {
	e.text = text
	e.ends = append(e.ends, len(text))
}

// indexKey and indexParams count from 1, as Lua does.
func (e *encoder) indexKey(prefix string, s *step) byte {
	id := counterID{s.Space.Sum, s.Key}
	index, seen := e.keyIndex[id]
	if !seen {
		if lasts(s.Rule.Kind) {
			e.lasting = append(e.lasting, len(e.ends))
		}
		e.addArgument(appendKey(e.text, prefix, &s.Op))
		index = byte(len(e.ends))
		e.keyIndex[id] = index
	}
	return index
}

func (e *encoder) indexParams(s *step) byte {
	p := s.params()
	// Sending a set twice is harmless, so the search stays short.
	recent := max(0, len(e.params)-16)
	if i := slices.Index(e.params[recent:], p); i >= 0 {
		return byte(recent + i + 1)
	}
	e.params = append(e.params, p)
	return byte(len(e.params))
}

func appendParams(text []byte, p *params) []byte {
	rule := p.rule
	text = append(text, byte(p.verb), byte(rule.Kind), flag(p.shadow)+2*flag(p.regional), byte(rule.Refusal(p.cost)))
	// Only a leaky bucket has slack and only a quota a floor, so they share a place.
	text = appendNumbers(text, p.now, p.cost, rule.Amount, rule.Window, rule.Size, rule.Slack+rule.Floor,
		p.lease, p.mark, p.charged)
	if rule.Kind != algo.Quota {
		return text
	}
	from := p.now
	if from == count.OwnClock {
		from = time.Now().UnixMicro()
	}
	from -= (24 * time.Hour).Microseconds()
	first := rule.Calendar.End(from)
	second := rule.Calendar.End(first)
	return appendNumbers(text, rule.Calendar.Shortest(), from, first, second, rule.Calendar.End(second))
}

func appendNumbers(text []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		text = binary.LittleEndian.AppendUint64(text, math.Float64bits(float64(n)))
	}
	return text
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
