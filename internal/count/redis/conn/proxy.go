package conn

import (
	"context"
	"errors"
	"regexp"
	"strconv"

	"github.com/redis/rueidis"
)

// One address may stand for many servers, in two ways.
//
// Some services, such as Redis Enterprise, refuse a script whose keys are in several slots.
// They are used as a Cluster in which that address owns every slot.
//
// A proxy such as twemproxy checks nothing, and sends a script to the server of its first key. A count would
// then be on whichever server its batch went to. So every script is pinned: it gets the same first key.

var (
	crossSlot = regexp.MustCompile(`CROSSSLOT|same slot`)
	// fromRedis matches an error that has a code, or comes from a script. A proxy's own have neither.
	fromRedis = regexp.MustCompile(`^[A-Z]{3,}\b|script|same slot`)
)

// findShards sends a script that does nothing with keys in many slots, so that [Node.review] sees any refusal.
func (n *Node) findShards(ctx context.Context) error {
	const keys = 16
	words := []string{"EVAL", "return 1", strconv.Itoa(keys)}
	for i := range keys {
		words = append(words, n.conn.anchor+":{"+strconv.Itoa(i)+"}")
	}
	return n.command(ctx, words...).NonRedisError()
}

// useAsCluster makes n the owner of every slot, if it is the lone server.
func (c *Conn) useAsCluster(n *Node) {
	if c.master != "" || c.Primary() != n {
		return
	}
	c.owners.CompareAndSwap(nil, new(slotMap).with([]slotRange{{0, slots - 1, n}}))
	c.primary.Store(nil)
}

// IsCrossSlot reports whether err is the refusal of a script with keys in several slots.
func IsCrossSlot(err error) bool {
	refusal, ok := rueidis.IsRedisErr(err)
	return ok && crossSlot.MatchString(refusal.Error())
}

// doubt turns a proxy's own error, such as its timeout, into one after which the script may have run.
func (c *Conn) doubt(result rueidis.RedisResult) rueidis.RedisResult {
	refusal, ok := rueidis.IsRedisErr(result.Error())
	if ok && c.proxied.Load() && !fromRedis.MatchString(refusal.Error()) && !IsRejection(refusal) {
		return rueidis.NewErrorResult(errors.New("the proxy answered: " + refusal.Error()))
	}
	return result
}
