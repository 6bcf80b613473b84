package ledger

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/testkit/dbtest"
	"github.com/weir/weir/internal/testkit/redistest"
)

func onPostgres(t *testing.T) (*rig, *dbtest.Postgres) {
	t.Parallel()
	server := dbtest.StartPostgres(t)
	return &rig{T: t, policy: testPolicy, database: database.Config{URL: server.URL()}}, server
}

func (i *instance) wantFlushToFail() {
	i.Helper()
	if i.Flush(i.Context()) == nil {
		i.Fatal("the write succeeded")
	}
}

// kill leaves the journal as kill -9 would.
func (i *instance) kill() { i.must(i.backlog.journal.close()) }

func TestALostReplyToACommitCountsOnce(t *testing.T) {
	r, server := onPostgres(t)
	proxy := redistest.NewProxy(t, server.Addr())
	r.database.URL = strings.Replace(server.URL(), server.Addr(), proxy.Addr(), 1)
	dir := t.TempDir()
	i := r.start(dir)
	i.use(acme, 1)
	proxy.DropNextReplyTo("commit")
	i.wantFlushToFail()
	i.use(acme, 2)
	i.wantPeriods("tenant=acme 01-01 02-01 used=3")

	proxy.DropNextReplyTo("commit")
	if _, err := i.charge("job", "acme", "", 10, start); err == nil {
		t.Fatal("the charge had its reply")
	}
	for range 2 {
		_, err := i.charge("job", "acme", "", 10, start)
		r.must(err)
	}
	i.wantStoresCount("acme")

	i.use(acme, 4)
	proxy.DropNextReplyTo("commit")
	i.wantFlushToFail()
	i.use(acme, 8)
	r.must(i.backlog.collect(&i.sums))
	i.kill()
	r.start(dir).wantPeriods("tenant=acme 01-01 02-01 used=25")
}

func TestUsageWaitsInTheDataDirectory(t *testing.T) {
	r, server := onPostgres(t)
	dir := t.TempDir()
	i := r.start(dir)
	unsaved := r.start("")
	if _, err := openJournal(dir); err == nil {
		t.Error("two ledgers share a directory")
	}
	server.Stop()
	for range 3 {
		i.use(acme, 1)
		i.wantFlushToFail()
	}
	r.must(i.Close())
	unsaved.use(acme, 50)
	if err := unsaved.Close(); err == nil || !strings.Contains(err.Error(), "usage is lost") {
		t.Errorf("a stop with nowhere to save: %v", err)
	}

	i = r.start(dir)
	i.use(acme, 10)
	i.wantFlushToFail()
	i.kill()
	file, err := os.OpenFile(i.backlog.journal.path(i.backlog.open), os.O_APPEND|os.O_WRONLY, 0)
	r.must(err)
	_, err = file.WriteString(`{"tenant":"acme","used":9`)
	r.must(errors.Join(err, file.Close()))

	server.Start()
	r.until(date(3, 1))
	i = r.start(dir)
	i.use(acme, 20)
	i.wantPeriods("tenant=acme 01-01 02-01 used=13", "tenant=acme 03-01 04-01 used=20")
	if left, _ := i.backlog.journal.batches(); len(left) > 0 || !strings.Contains(r.log.String(), "cannot be read") {
		t.Errorf("%d files are left, and the log has:\n%s", len(left), r.log.String())
	}
	for want := range 2 { // others have time to write what they kept
		r.must(i.ClosePeriods(t.Context()))
		if len(i.closed) != want {
			t.Errorf("%d periods have closed, want %d", len(i.closed), want)
		}
		r.wait(catchUp)
	}
	i.use(acme, 1)
	r.must(i.Close())
	r.start("").wantPeriods("tenant=acme 01-01 02-01 used=13", "tenant=acme 03-01 04-01 used=21")
}

// fill gives a backlog one use for each of many keys of some tenants, and returns what it then writes.
func fill(t *testing.T, kept *journal, tenants, keys int) (written int64) {
	q, _ := newBacklog(kept, slog.New(slog.DiscardHandler))
	q.full = 10
	var s sums
	for n := range tenants * keys {
		u := testUse(strconv.Itoa(n % tenants))
		u.KeyID = strconv.Itoa(n)
		s.add(u)
		if err := q.collect(&s); err != nil {
			t.Fatal(err)
		}
		held := len(q.open.entries)
		for _, b := range q.sealed {
			held += len(b.entries)
		}
		if held > 2*q.full {
			t.Fatalf("%d entries are in memory", held)
		}
	}
	err := q.writeAll(func(b *batch) error {
		for _, total := range b.entries {
			written += total.Used
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return written
}

func TestWaitingUsageIsBounded(t *testing.T) {
	kept, err := openJournal(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if got := fill(t, kept, 55, 1); got != 55 {
		t.Errorf("with a journal, %d of 55 are written", got)
	}
	if got := fill(t, nil, 5, 20); got != 100 {
		t.Errorf("with many keys, %d of 100 are written", got)
	}
	if got := fill(t, nil, 55, 1); got != 20 {
		t.Errorf("with too many tenants, %d are written, want 20", got)
	}
}

func TestAJournalIsRewrittenOnceItOutgrowsItsBatch(t *testing.T) {
	kept, err := openJournal(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	b := &batch{writer: "W", number: 1, entries: map[entryKey]totals{}}
	use := testUse("acme")
	added := slices.Repeat([]entry{entryOf(&use, totalsOf(&use))}, spareLines+3)
	for range 2 {
		for _, e := range added {
			b.add(e)
		}
		if err := kept.save(b, added); err != nil {
			t.Fatal(err)
		}
	}
	// This is version 1 of the format, which later releases must read.
	const want = `{"tenant":"acme","subject":"tenant=acme","limit":"monthly","counter":"FP","hour":1894276800,` +
		`"starts":1893456000,"ends":1896134400,"period":"month","zone":"UTC","start_day":1,` +
		`"used":20006,"included":100,"size":100,"last":1894276800}` + "\n"
	got, err := os.ReadFile(filepath.Join(kept.dir, "W.000000000001.v1.jsonl"))
	if err != nil || string(got) != strings.Replace(want, "FP", testSpace.Fingerprint, 1) {
		t.Errorf("the file has %.500s, %v", got, err)
	}
}

func TestALargeBatchIsWrittenInStepsAndResumed(t *testing.T) {
	onBoth(t, testPolicy, func(r *rig) {
		i := r.start("")
		const tenants = stepEntries + 10
		for n := range tenants {
			i.sums.add(testUse(strconv.Itoa(n)))
		}
		r.must(i.backlog.collect(&i.sums))
		b := i.backlog.open
		steps := 0
		i.OnWrite(func(*database.Tx, []Period) error {
			if steps++; steps == 2 {
				return errors.New("the time is up")
			}
			return nil
		})
		want := func(rows int) {
			r.Helper()
			var got, most int
			r.must(i.db.One(r.Context(), `SELECT COUNT(*), MAX(used) FROM weir_usage_periods`, nil, &got, &most))
			if got != rows || most != 1 {
				r.Errorf("%d periods have up to %d used, want %d with 1", got, most, rows)
			}
		}
		i.wantFlushToFail()
		want(stepEntries)
		i.flush()
		r.must(i.write(r.Context(), b))
		want(tenants)
	})
}
