package redis

import (
	"errors"
	"log/slog"
	"strconv"
	"testing"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/redis/conn"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

func storeWithoutRedis(t *testing.T) *Store {
	t.Helper()
	client, err := conn.New("redis://127.0.0.1:1", conn.Config{}) // nothing connects
	if err != nil {
		t.Fatal(err)
	}
	return newStore(client, Config{Timeout: DefaultTimeout, Logger: slog.New(slog.DiscardHandler)})
}

func TestFloodsPushOutNoSpentQuota(t *testing.T) {
	t.Parallel()
	k := &storeWithoutRedis(t).known
	now := k.now()
	tell := func(key string, kind algo.Kind, used int64) {
		k.hear(key, &standing{Kind: kind, Used: used, Size: 100, Told: now, Expires: now + 1000*second}, now)
	}
	for i := range 1000 {
		tell("spent"+strconv.Itoa(i), algo.Quota, 100)
	}
	for i := range maxKnown + 50_000 {
		tell(strconv.Itoa(i), algo.TokenBucket, 100)
		tell("q"+strconv.Itoa(i), algo.Quota, 1)
	}
	if len(k.lasting) != maxKnown || len(k.rates) != maxKnown || k.evicted != 101_000 {
		t.Errorf("%d quotas and %d rates are kept, and %d were forgotten", len(k.lasting), len(k.rates), k.evicted)
	}
	for i := range 1000 {
		if _, ok := k.find("spent"+strconv.Itoa(i), algo.Quota); !ok {
			t.Fatalf("spent quota %d was forgotten", i)
		}
	}
}

func TestMarksOfChecksAreNotToldAndAreForgottenFirst(t *testing.T) {
	s, err := Open(t.Context(), redistest.Start(t).URL(), Config{
		Timeout: testenv.Patience, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	rule := &algo.Rule{Kind: algo.FixedWindow, Amount: 10, Size: 10, Window: second}
	engine := count.Engine{Store: s}
	engine.MarkChecked(t.Context(), []count.Op{{Space: count.NewSpace("api", rule, ""), Rule: rule, Key: "k"}})

	s.known.mu.Lock()
	defer s.known.mu.Unlock()
	if len(s.known.rates) != 1 {
		t.Fatalf("%d standings are known, want the mark's", len(s.known.rates))
	}
	for _, mark := range s.known.rates {
		if worth := mark.worth(s.known.now()); mark.own || worth > 0 {
			t.Errorf("the mark is news: %v, and is worth %v", mark.own, worth)
		}
	}
}

func TestOutboxMergesByKeyAndIsBounded(t *testing.T) {
	t.Parallel()
	o := &storeWithoutRedis(t).outbox
	window := &algo.Rule{Kind: algo.FixedWindow, Amount: 10, Size: 10, Window: second}
	quota := &algo.Rule{Kind: algo.Quota, Amount: 10, Size: 10}
	for i := range maxOwed + 10 {
		o.owe(strconv.Itoa(i), &count.Op{Rule: window}, second, 1, 0, 1)
		o.owe("tenant", &count.Op{Rule: quota}, 1000*second, 1, 0, 1)
	}
	owed, dropped := o.size()
	amount := o.lasting[debtID{"tenant", 1000 * second}].amount
	if owed != maxOwed+1 || dropped != 10 || amount != maxOwed+10 {
		t.Errorf("%d are owed, %d were dropped, and the quota is owed %v", owed, dropped, amount)
	}

	o.owe("0", &count.Op{Rule: window}, second, 1, 3*second, 1)
	o.sweep()
	if owed, _ := o.size(); owed != 1 {
		t.Errorf("%d are owed once the windows have ended, want the quota alone", owed)
	}
}

// turns counts how often it is let go.
type turns int

func (*turns) Lock()     {}
func (n *turns) Unlock() { *n++ }

func TestLargeTableIsWalkedInTurns(t *testing.T) {
	table := map[int]int{}
	for i := range 10 * entriesPerTurn {
		table[i] = i
	}
	var lock turns
	for key := range unhurried(&lock, table) {
		delete(table, key)
	}
	if len(table) > 0 || lock != 10 {
		t.Errorf("%d entries were missed, in %d turns", len(table), lock)
	}
}

func TestFailedSaveIsTriedAgain(t *testing.T) {
	s := storeWithoutRedis(t)
	saves := 0
	_, err := s.KeepOutbox(nil, func([]byte) error {
		saves++
		if saves == 1 {
			return errors.New("the disk is full")
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	rule := &algo.Rule{Kind: algo.FixedWindow, Amount: 10, Size: 10, Window: second}
	s.outbox.owe("k", &count.Op{Rule: rule}, second, 1, 0, 1)
	for range 3 {
		s.saveOutbox()
	}
	if saves != 2 {
		t.Errorf("it was saved %d times, want once more after the failure", saves)
	}
}

func TestNewsKeepsUntilItCanBeSent(t *testing.T) {
	s := storeWithoutRedis(t)
	s.known.lasting["own"] = &standing{Kind: algo.Quota, own: true}
	s.known.lasting["heard"] = &standing{Kind: algo.Quota}
	s.known.news.retellOwn = true
	s.known.retell()
	_, _ = s.sendNews(t.Context()) // there is no subscription
	m, _ := s.known.nextMessage("")
	s.known.keepUnsent(m)
	if m, _ = s.known.nextMessage(""); len(m.Standings) != 1 || m.Standings[0].Key != "own" {
		t.Errorf("the next message is %+v", m)
	}
}

func TestRefusalsDoNotProlongAnOutage(t *testing.T) {
	s := storeWithoutRedis(t)
	rule := &algo.Rule{Kind: algo.FixedWindow, Amount: 3, Size: 3, Window: 1000 * second}
	op := count.Op{Space: count.NewSpace("", rule, "k"), Rule: rule, Key: "k", Cost: 1, OnFailure: count.FailLocal}
	o := s.outageOf(s.home)
	for range 10 {
		s.decideAlone(s.home, o, count.Call{Verb: count.Take, Now: second, Ops: []count.Op{op}}, make([]count.Result, 1))
	}
	if debts := o.debts.Load(); debts != 3 {
		t.Errorf("the outage waits for %d writes, want the 3 that were served", debts)
	}
}

func TestRefusedParcelsDoNotPileUp(t *testing.T) {
	s := storeWithoutRedis(t)
	rule := &algo.Rule{Kind: algo.FixedWindow, Amount: 10, Size: 10, Window: second}
	for range 2 * maxRefused {
		s.outbox.owe("k", &count.Op{Rule: rule}, second, 1, 0, 1)
		_ = s.deliver(t.Context(), s.home)
	}
	if owed, _ := s.outbox.size(); owed != maxRefused+1 {
		t.Errorf("%d writes wait, want %d parcels and one debt", owed, maxRefused)
	}
}
