package sqlstate

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/testkit/dbtest"
	"github.com/weir/weir/internal/testkit/statetest"
)

func wantSample(t *testing.T, i instance) {
	t.Helper()
	statetest.WantSample(t, i.Fleet)
	records, err := i.Audit(t.Context(), 100)
	if err != nil || len(records) != 61 || records[0].Action != state.ActionRemove || records[60].By != "ops" {
		t.Fatalf("the trail has %d records (%v)", len(records), err)
	}
	const longKey = "a key that is longer than an id"
	if got := []int64{i.used("acme"), i.used("192.0.2.1"), i.used(longKey)}; !slices.Equal(got, []int64{3, 5, 7}) {
		t.Fatalf("the counts are %v", got)
	}
	if i.Secrets()[0] != "SAMPLESECRETOFNOFLEET23456" {
		t.Fatal("the secret is another")
	}
}

// oldDir returns a data directory with a weir.db, and that file's path.
func oldDir(t *testing.T, data []byte) (dir, path string) {
	t.Helper()
	dir = t.TempDir()
	path = filepath.Join(dir, "weir.db")
	must(t, os.WriteFile(path, data, 0o600))
	return dir, path
}

func wantFile(t *testing.T, path string, want []byte) {
	t.Helper()
	if got, _ := os.ReadFile(path); !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes, and not the %d that it should", path, len(got), len(want))
	}
}

func wantRefusal(t *testing.T, db *database.DB, dir, cause string) {
	t.Helper()
	_, err := state.Open(t.Context(), state.Config{Backend: NewData(db, dir)})
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want %q", err, cause)
	}
}

func TestWeirDBIsImportedWholeAndSetAside(t *testing.T) {
	dir, path := oldDir(t, statetest.SampleFile(t))
	for range 2 {
		i := start(t, dir, new(statetest.Clock))
		wantSample(t, i)
		wantSample(t, start(t, i.killed(t), new(statetest.Clock)))
		wantFile(t, path, nil)
		wantFile(t, path+".imported", statetest.SampleFile(t))
		must(t, i.stop())
	}
}

func TestImportThatEndsBeforeItsCommitLeavesNothingAndIsDoneAgain(t *testing.T) {
	dir, path := oldDir(t, statetest.SampleFile(t))
	db := dbtest.Open(t, database.Config{Dir: dir})
	execute(t, db, `INSERT INTO weir_audit (serial, record) VALUES (0, '{}')`) // in the way of the import's last row
	wantRefusal(t, db, dir, "weir_audit")
	wantFile(t, path, statetest.SampleFile(t))
	execute(t, db, `DELETE FROM weir_audit WHERE serial = 0`)
	must(t, db.Close())
	wantSample(t, start(t, dir, new(statetest.Clock)))
}

func TestCrashBetweenTheCommitAndTheRenameImportsNothingTwice(t *testing.T) {
	dir, path := oldDir(t, statetest.SampleFile(t))
	i := start(t, dir, new(statetest.Clock))
	must(t, os.Rename(path+".imported", path))
	dir = i.killed(t)
	wantSample(t, start(t, dir, new(statetest.Clock)))
	wantFile(t, filepath.Join(dir, "weir.db"), nil)

	// Nor does the file undo what came after it, if it is put back.
	must(t, i.Remove(t.Context(), statetest.Removal("tenant=acme")))
	i.apply(count.Take, "acme", 1)
	must(t, i.stop())
	i = start(t, i.dir, new(statetest.Clock))
	if statetest.WantListed(t, "", i.Fleet); i.used("acme") != 4 {
		t.Errorf("%d are used", i.used("acme"))
	}
}

func TestWeirDBThatCannotBeImportedStopsTheStart(t *testing.T) {
	dir, path := oldDir(t, []byte("damage"))
	db := dbtest.Open(t, database.Config{Dir: dir})
	wantRefusal(t, db, dir, path+" is damaged")
	must(t, os.Remove(path))
	statetest.OpenIdle(t, state.Config{Backend: NewData(db, dir)})

	must(t, os.WriteFile(path, statetest.SampleFile(t), 0o600))
	wantRefusal(t, db, dir, "cannot be merged")
	wantFile(t, path, statetest.SampleFile(t))
}
