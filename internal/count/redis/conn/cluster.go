package conn

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/weir/weir/internal/count"
)

const (
	// A redirected script is sent at once the first times, and then with pauses that grow to maxRedirectPause.
	promptRedirects  = 2
	maxRedirectPause = 16 * time.Millisecond
)

var errUnserved = errors.New("no node of the Cluster serves the slot")

// IsCluster reports whether the URL has turned out to name a Cluster, or shards behind one address. That never ends.
func (c *Conn) IsCluster() bool { return c.owners.Load() != nil }

// Owner returns the primary of a Cluster's slot.
func (c *Conn) Owner(slot int) (*Node, error) {
	if owner := c.owners.Load().bySlot[slot]; owner != nil {
		return owner, nil
	}
	return nil, errUnserved
}

// Owners returns a Cluster's primaries that have slots.
func (c *Conn) Owners() []*Node { return slices.Clone(c.owners.Load().primaries) }

// readSlots asks the primaries in any order, and then the URL's hosts, which may have new addresses.
func (c *Conn) readSlots(ctx context.Context) error {
	var nodes []*Node
	if c.IsCluster() {
		nodes = c.Owners()
		rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	}
	ranges, err := askAny(ctx, append(nodes, c.seeds...), (*Node).slotRanges)
	if err != nil {
		return err
	}
	c.assign(ranges...)
	c.use(c.Owners())
	return nil
}

func (n *Node) slotRanges(ctx context.Context) ([]slotRange, error) {
	reply, err := n.command(ctx, "CLUSTER", "SLOTS").ToArray()
	if err != nil {
		return nil, err
	}
	var ranges []slotRange
	for _, entry := range reply {
		fields, _ := entry.ToArray() // first slot, last slot, the primary, its replicas
		if len(fields) < 3 {
			continue
		}
		first, _ := fields[0].AsInt64()
		last, _ := fields[1].AsInt64()
		if primary, _ := fields[2].ToArray(); len(primary) >= 2 {
			host, _ := primary[0].ToString()
			port, _ := primary[1].AsInt64()
			owner := n.peer(net.JoinHostPort(host, strconv.FormatInt(port, 10)))
			ranges = append(ranges, slotRange{max(first, 0), min(last, slots-1), owner})
		}
	}
	if len(ranges) == 0 {
		return nil, fmt.Errorf("the Cluster node %v knows of no slots", n)
	}
	return ranges, nil
}

// peer returns the node that n calls addr. No host stands for n's own.
func (n *Node) peer(addr string) *Node {
	if host, port, err := net.SplitHostPort(addr); err == nil && host == "" {
		host, _, _ = net.SplitHostPort(n.String())
		addr = net.JoinHostPort(host, port)
	}
	return n.conn.node(addr)
}

// IsRedirect reports whether err is MOVED, ASK or TRYAGAIN, after which nothing has run.
func IsRedirect(err error) bool {
	refusal, ok := rueidis.IsRedisErr(err)
	if !ok {
		return false
	}
	_, moved := refusal.IsMoved()
	_, ask := refusal.IsAsk()
	return moved || ask || refusal.IsTryAgain()
}

// IsMoved reports whether err is MOVED, which means that the slot's move is over.
func IsMoved(err error) bool {
	refusal, ok := rueidis.IsRedisErr(err)
	if !ok {
		return false
	}
	_, moved := refusal.IsMoved()
	return moved
}

func (c *Conn) runInSlot(ctx context.Context, script *Script, keys, args []string) rueidis.RedisResult {
	slot := 0
	if len(keys) > 0 {
		slot = Slot([]byte(keys[0]))
	}
	node, err := c.Owner(slot)
	if err != nil {
		return rueidis.NewErrorResult(err)
	}
	asking := false
	wait := time.Millisecond
	// A try that the deadline cuts off looks like a node that is down, so none begins in the last third of the time.
	deadline, bounded := ctx.Deadline()
	margin := time.Until(deadline) / 3
	for tries := 1; ; tries++ {
		result := node.run(ctx, script, keys, args, asking)
		if !IsRedirect(result.Error()) {
			return result
		}
		if tries > promptRedirects {
			if count.Sleep(ctx, wait) != nil {
				return result
			}
			wait = min(2*wait, maxRedirectPause)
		}
		if bounded && time.Until(deadline) < margin {
			return result
		}
		redirect, _ := rueidis.IsRedisErr(result.Error())
		movedTo, moved := redirect.IsMoved()
		askAt, ask := redirect.IsAsk()
		asking = ask
		switch {
		case moved:
			node = node.peer(movedTo)
			c.assign(slotRange{int64(slot), int64(slot), node})
		case ask:
			node = node.peer(askAt)
		default: // TRYAGAIN: the keys are split between two nodes for now
			node = c.owners.Load().bySlot[slot]
		}
	}
}

// askingClient sends each command to a node that is still importing its slot.
type askingClient struct{ rueidis.Client }

func (c askingClient) Do(ctx context.Context, command rueidis.Completed) rueidis.RedisResult {
	return c.DoMulti(ctx, c.B().Asking().Build(), command)[1]
}

// FirstSlot returns the lowest slot that node owns, or false if it has none.
func (c *Conn) FirstSlot(node *Node) (int, bool) {
	slot, owns := c.owners.Load().firstSlots[node]
	return slot, owns
}
