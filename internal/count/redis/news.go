package redis

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/redis/conn"
)

const (
	// The fleet as a whole sends up to one message in each messageGap, after a burst of messageBurst from each instance.
	messageGap   = 10 * time.Millisecond
	messageBurst = 50
	// maxMessage is the most standings in a message.
	maxMessage = 250
)

// The ranks of news, in the order in which it is sent.
const (
	urgent  = iota // spent or reset
	routine        // changed
	retold         // perhaps missed by an instance that was not listening
	ranks
)

// news is the keys that the other instances have yet to be told of. It is guarded by known.mu.
type news struct {
	wanted bool // there are other instances, and Redis lets them be told
	keys   [ranks]map[string]struct{}
	hello  bool
	back   bool
	// After a hello, what this instance was the latest to be told is sent again. One instance sends all that lasts.
	retellOwn, retellAll bool
	waiting              chan struct{}
}

func (n *news) add(key string, rank int) {
	if len(n.keys[rank]) < maxKnown {
		n.keys[rank][key] = struct{}{}
	}
	signal(n.waiting)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// keyed is a standing with its key.
type keyed struct {
	Key string `json:"key"`
	standing
}

// message is what instances tell each other, through a Redis channel.
//
// An instance learns a key's standing only when it serves that key. So each passes on what it
// learns of quotas, lockouts and slow rates, and an outage starts from the same figures everywhere.
type message struct {
	From      string  `json:"from"`
	Hello     bool    `json:"hello,omitempty"` // the sender has begun to listen, and may have missed anything
	Back      bool    `json:"back,omitempty"`  // the sender has written all that it served in an outage
	Lost      string  `json:"lost,omitempty"`  // the key of the roster of a server that has lost data
	Standings []keyed `json:"standings,omitempty"`
}

// nextMessage takes the most urgent news.
func (k *known) nextMessage(from string) (m message, more bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	m = message{From: from, Hello: k.news.hello, Back: k.news.back}
	k.news.hello = false
	k.news.back = false
	for rank, keys := range k.news.keys {
		many := len(keys) > 1
		for key := range keys {
			if len(m.Standings) == maxMessage {
				return m, true
			}
			delete(keys, key)
			if s := cmp.Or(k.lasting[key], k.rates[key]); s != nil {
				m.Standings = append(m.Standings, keyed{key, *s})
			}
		}
		if many {
			k.news.keys[rank] = map[string]struct{}{} // an emptied map keeps its memory
		}
	}
	return m, false
}

// announce changes the news, and has it sent.
func (k *known) announce(change func(*news)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change(&k.news)
	signal(k.news.waiting)
}

// publish sends the news until the store is closed.
func (s *Store) publish() {
	// Whatever has gathered by the time that it may send goes in one message.
	paidUntil := time.Now()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.known.news.waiting:
		}
		gap := messageGap * time.Duration(s.instances())
		paidUntil = paidUntil.Add(max(0, time.Since(paidUntil)) + gap)
		_ = count.Sleep(s.ctx, time.Until(paidUntil)-messageBurst*gap)
		more, err := s.sendNews(s.ctx)
		if more {
			signal(s.known.news.waiting)
		}
		if err != nil {
			_ = count.Sleep(s.ctx, maxProbeGap)
		}
	}
}

// sendLastNews sends what is waiting, for no longer than a call may take.
func (s *Store) sendLastNews() {
	ctx, cancel := context.WithTimeout(context.Background(), min(s.timeout(), time.Second))
	defer cancel()
	for {
		if more, err := s.sendNews(ctx); !more || err != nil {
			return
		}
	}
}

// sendNews sends one message, and reports whether more news is waiting.
func (s *Store) sendNews(ctx context.Context) (more bool, err error) {
	s.publishing.Lock()
	defer s.publishing.Unlock()
	node := s.listening.Load()
	if node == nil {
		return false, nil // the news keeps, and goes with the next hello
	}
	s.known.retell()
	m, more := s.known.nextMessage(s.id)
	if !m.Hello && !m.Back && m.Standings == nil {
		return false, nil
	}
	text, _ := json.Marshal(m) // it has only text and numbers
	err = node.Publish(ctx, s.channel(), string(text))
	s.noteNewsError(err)
	if err != nil && !s.newsRefused.Load() {
		s.known.keepUnsent(m)
	}
	return more, err
}

// keepUnsent makes news again of a message that may not have been sent.
func (k *known) keepUnsent(m message) {
	k.announce(func(n *news) {
		n.hello = n.hello || m.Hello
		for _, s := range m.Standings {
			n.add(s.Key, routine)
		}
	})
}

// retell makes news again of what the hellos so far ask for.
func (k *known) retell() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.news.retellOwn {
		return
	}
	all := k.news.retellAll
	k.news.retellOwn = false
	k.news.retellAll = false
	for _, table := range [...]map[string]*standing{k.lasting, k.rates} {
		for key, s := range unhurried(&k.mu, table) {
			if s.own || all && lasts(s.Kind) && !s.isRecorded() {
				k.news.add(key, retold)
			}
		}
	}
}

func (s *Store) channel() string { return s.conn.Channel(s.prefix + "fleet:" + formatVersion) }

// listen takes in the other instances' news until the store is closed. It calls tried after each attempt to subscribe.
func (s *Store) listen(tried func()) {
	for gap := firstProbeGap; s.ctx.Err() == nil; gap = min(2*gap, heartbeatGap) {
		if node := s.newsNode(); node != nil {
			ctx, stop := context.WithCancel(s.ctx)
			s.stopListening.Store(&stop)
			err := node.Subscribe(ctx, s.channel(), func() {
				s.listening.Store(node)
				s.newsRefused.Store(false)
				s.known.announce(func(n *news) { n.hello = true })
				tried()
			}, s.hear)
			stop()
			s.noteNewsError(err)
			if s.listening.Swap(nil) != nil {
				gap = firstProbeGap
				signal(s.wake) // Redis may have restarted
			}
		} else {
			gap = firstProbeGap // nothing was tried, and news must be heard as soon as a server is back
		}
		tried()
		_ = count.Sleep(s.ctx, gap)
	}
}

// newsNode returns a server that is up, or nil.
func (s *Store) newsNode() *conn.Node {
	for _, server := range s.servers() {
		if !server.breaker.isOpen() {
			return cmp.Or(server.node, s.conn.Primary())
		}
	}
	return nil
}

// followServers ends a subscription to a server that is down or no longer a primary, so that listen makes another.
func (s *Store) followServers() {
	node := s.listening.Load()
	if node != nil && !slices.ContainsFunc(s.servers(), func(server *server) bool {
		return cmp.Or(server.node, s.conn.Primary()) == node && !server.breaker.isOpen()
	}) {
		(*s.stopListening.Load())()
	}
}

func (s *Store) noteNewsError(err error) {
	if _, refused := errors.AsType[*rueidis.RedisError](err); !refused {
		return
	}
	if (conn.IsRejection(err) || strings.Contains(err.Error(), "command")) && !s.newsRefused.Swap(true) {
		s.logger.Warn("the instances cannot tell each other what is spent, so in an outage each knows only what it served; "+
			"allow PUBLISH and SUBSCRIBE on the channel", "channel", s.channel(), "error", err)
	}
}

func (s *Store) hear(text string) {
	var m message
	if json.Unmarshal([]byte(text), &m) != nil || m.From == s.id {
		return
	}
	if m.Lost != "" {
		s.hearOfLoss(m.Lost)
	}
	s.known.hearAll(m.Standings)
	if m.Hello {
		all := s.retellsTo(m.From)
		s.welcome(m.From)
		s.known.announce(func(n *news) {
			n.retellOwn = true
			n.retellAll = n.retellAll || all
		})
	}
	if m.Hello || m.Back {
		signal(s.wake)
	}
}

func (k *known) hearAll(standings []keyed) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.news.wanted = true
	now := k.now()
	for i := range standings {
		if heard := &standings[i]; heard.Used >= 0 && heard.Part >= 0 {
			k.hear(heard.Key, &heard.standing, now)
		}
	}
}
