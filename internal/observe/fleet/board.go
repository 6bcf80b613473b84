package fleet

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/count/redis/conn"
)

const (
	// keySpace follows the store's prefix. Its version covers the keys and their values, and its tag keeps
	// them on one server.
	keySpace = "dashboard:1:{fleet}:"

	maxInstances = 1000
	// keptSeconds is how long Redis keeps a second's traffic.
	keptSeconds = MaxSeconds + 20
	// keptCallers is how many callers a second takes in Redis, besides the commonest of each instance.
	keptCallers = 128
	// maxStored is the most bytes that are read of a status or a figure's name, which is more than any has.
	maxStored = 4096
)

var (
	//go:embed status.lua
	statusSource string
	statusScript = conn.NewScript(statusSource)
	//go:embed traffic.lua
	trafficSource string
	trafficScript = conn.NewScript(trafficSource)

	// readScript takes how many of the keys after the first are strings, and not hashes. It returns Redis's time, the
	// strings, and each hash after its length. The reply is flat, since some proxies can pass on no other.
	readScript = conn.NewScript(`
local reply = redis.call('TIME')
for i = 2, #KEYS do
  if i - 1 <= tonumber(ARGV[1]) then
    reply[#reply + 1] = redis.call('GET', KEYS[i]) or ''
  else
    local fields = redis.call('HGETALL', KEYS[i])
    reply[#reply + 1] = tostring(#fields)
    for _, field in ipairs(fields) do reply[#reply + 1] = field end
  end
end
return reply`)
	// swapScript takes the value that was read, the new one, and the milliseconds that it lasts.
	swapScript = conn.NewScript(`
if (redis.call('GET', KEYS[2]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[2], ARGV[2], 'PX', ARGV[3])
return 1`)
)

var errConflict = errors.New("another instance changed the watchlist first")

// board is where instances meet in Redis. It passes over whatever it cannot read.
type board struct {
	store  *redis.Store
	conn   *conn.Conn
	prefix string
	clock  count.Clock // nil for Redis's
}

func newBoard(store *redis.Store, clock count.Clock) *board {
	client, prefix := store.Redis()
	return &board{store, client, prefix + keySpace, clock}
}

// keys starts every script's keys with the same one, since a proxy may choose the server by that alone.
func (b *board) keys(names ...string) []string {
	keys := []string{b.prefix + "seen"}
	for _, name := range names {
		keys = append(keys, b.prefix+name)
	}
	return keys
}

func secondName(second int64) string { return "second:" + decimal(second) }

// reading is the reply of readScript.
type reading struct {
	now    time.Time
	texts  []string
	hashes []map[string]string
}

func (b *board) read(ctx context.Context, texts, hashes []string) (reading, error) {
	keys := b.keys(slices.Concat(texts, hashes)...)
	reply, err := b.conn.Run(ctx, readScript, keys, []string{strconv.Itoa(len(texts))}).AsStrSlice()
	if err != nil {
		return reading{}, err
	}
	seconds, _ := strconv.ParseInt(reply[0], 10, 64) // the script fixes the reply's form
	micros, _ := strconv.ParseInt(reply[1], 10, 64)
	r := reading{now: time.Unix(seconds, micros*1000), texts: reply[2 : 2+len(texts)]}
	if b.clock != nil {
		r.now = b.clock()
	}
	for rest := reply[2+len(texts):]; len(rest) > 0; {
		n, _ := strconv.Atoi(rest[0])
		hash := make(map[string]string, n/2)
		for pair := range slices.Chunk(rest[1:1+n], 2) {
			hash[pair[0]] = pair[1]
		}
		r.hashes = append(r.hashes, hash)
		rest = rest[1+n:]
	}
	return r, nil
}

func (b *board) now() string {
	if b.clock == nil {
		return ""
	}
	return decimal(b.clock().UnixMilli())
}

// writeStatus returns the time on the fleet's clock.
func (b *board) writeStatus(ctx context.Context, id string, s status) (time.Time, error) {
	args := []string{b.now(), id, encode(s), decimal(droppedAfter.Milliseconds()), decimal(maxInstances)}
	now, err := b.conn.Run(ctx, statusScript, b.keys("instances"), args).AsInt64()
	return time.UnixMilli(now), err
}

// addTraffic is safe to repeat. It returns the first of the instance's seconds after those that Redis has, and takes
// what it last returned. If that has gone back, Redis has lost data, and nothing was added.
func (b *board) addTraffic(ctx context.Context, id string, stored int64, seconds []reportedSecond) (int64, error) {
	keys := b.keys("revisions", "added:"+id)
	args := []string{decimal(keptSeconds), decimal(keptCallers), decimal(stored)}
	for _, s := range seconds {
		keys = append(keys, b.prefix+secondName(s.fleet))
		args = append(args, decimal(s.own), decimal(s.fleet))
		args = appendSecond(args, s.figures)
	}
	return b.conn.Run(ctx, trafficScript, keys, args).AsInt64()
}

// appendSecond adds the lists of traffic.lua. The commonest caller always gets a place, so that
// a flood at other instances cannot hide it.
func appendSecond(args []string, f figures) []string {
	var always []figure
	for of := range f {
		if of.Kind != ofCaller {
			always = append(always, of)
		}
	}
	var rankings []string
	for _, outcome := range rankedOutcomes {
		callers := f.callers(outcome)
		top := min(len(callers), 1)
		always = append(always, callers[:top]...)
		rankings = append(rankings, encode(figure{Kind: ofSlack, Outcome: outcome}))
		rankings = appendList(rankings, f, callers[top:])
	}
	return slices.Concat(appendList(args, f, always), rankings)
}

func appendList(args []string, f figures, list []figure) []string {
	args = append(args, strconv.Itoa(len(list)))
	for _, of := range list {
		args = append(args, encode(of), decimal(f[of]))
	}
	return args
}

// overview is all that the board has, but for the traffic itself.
type overview struct {
	now       time.Time
	statuses  map[string]seenStatus // by id
	revisions map[int64]string      // by second
	watchlist []nominee
}

type seenStatus struct {
	status
	seen time.Time
}

func (b *board) readOverview(ctx context.Context) (*overview, error) {
	r, err := b.read(ctx, []string{"watchlist"}, []string{"instances", "revisions"})
	if err != nil {
		return nil, err
	}
	o := &overview{r.now, map[string]seenStatus{}, map[int64]string{}, decodeWatchlist(r.texts[0])}
	for id, value := range r.hashes[0] {
		var s status
		if seen, text, ok := cutNumber(value); ok && len(o.statuses) < maxInstances && decode(text, &s) {
			o.statuses[clip(id)] = seenStatus{s, time.UnixMilli(seen)}
		}
	}
	for _, value := range r.hashes[1] {
		if second, revision, ok := cutNumber(value); ok {
			o.revisions[second] = revision
		}
	}
	return o, nil
}

func (b *board) readTraffic(ctx context.Context, seconds []int64) ([]figures, error) {
	names := make([]string, len(seconds))
	for i, second := range seconds {
		names[i] = secondName(second)
	}
	r, err := b.read(ctx, nil, names)
	if err != nil {
		return nil, err
	}
	fetched := make([]figures, len(seconds))
	for i, fields := range r.hashes {
		fetched[i] = figures{}
		for name, value := range fields {
			var of figure
			if n, err := strconv.ParseInt(value, 10, 48); err == nil && decode(name, &of) {
				fetched[i].add(of, of.Outcome, n)
			}
		}
	}
	return fetched, nil
}

// changeWatchlist fails if another instance changes the list meanwhile.
func (b *board) changeWatchlist(ctx context.Context, change func([]nominee) []nominee) error {
	r, err := b.read(ctx, []string{"watchlist"}, nil)
	if err != nil {
		return err
	}
	before := r.texts[0]
	after := encode(change(decodeWatchlist(before)))
	if after == before {
		return nil
	}
	args := []string{before, after, decimal(longestWatch.Milliseconds())}
	swapped, err := b.conn.Run(ctx, swapScript, b.keys("watchlist"), args).AsBool()
	if err == nil && !swapped {
		return errConflict
	}
	return err
}

func decodeWatchlist(text string) []nominee {
	var list []nominee
	if len(text) > maxStored*(watched[lasting]+watched[passing]) || json.Unmarshal([]byte(text), &list) != nil {
		return nil
	}
	return list
}

// cutNumber reads a value of the form "NUMBER REST".
func cutNumber(value string) (n int64, rest string, ok bool) {
	number, rest, _ := strings.Cut(value, " ")
	n, err := strconv.ParseInt(number, 10, 48)
	return n, rest, err == nil
}

func decode(text string, into any) bool {
	return len(text) <= maxStored && json.Unmarshal([]byte(text), into) == nil
}

func encode(value any) string {
	text, _ := json.Marshal(value) // these types always encode
	return string(text)
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
