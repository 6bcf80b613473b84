package boltstate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/weir/weir/internal/testkit/statetest"
)

var must = statetest.Must

const samplePageSize = 4096

func fileWith(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), FileName)
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

// readBytes returns the contents of data, or why it is refused.
func readBytes(t *testing.T, data []byte) (file *File, refusal string) {
	t.Helper()
	path := fileWith(t, data)
	file, err := Read(path)
	if after, _ := os.ReadFile(path); !bytes.Equal(after, data) {
		t.Fatal("the file was changed")
	}
	if err == nil {
		file.Digest = ""
		return file, ""
	}
	if !strings.Contains(err.Error(), path) {
		t.Fatalf("the file is not refused by name: %v", err)
	}
	return nil, err.Error()
}

// withVersion returns the sample after one more commit, which gives it this version.
func withVersion(t *testing.T, version string) []byte {
	path := fileWith(t, statetest.SampleFile(t))
	db, err := bbolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error {
		name, key := []byte("meta"), []byte("version")
		sum, _ := strconv.ParseUint(meta(tx, "sum"), 10, 64)
		sum += checksum(name, key, []byte(version)) - checksum(name, key, []byte("1"))
		bucket := tx.Bucket(name)
		return errors.Join(bucket.Put(key, []byte(version)), bucket.Put([]byte("sum"), strconv.AppendUint(nil, sum, 10)))
	}))
	must(t, db.Close())
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func TestFileInUseIsRefused(t *testing.T) {
	path := fileWith(t, statetest.SampleFile(t))
	db, err := bbolt.Open(path, 0o600, nil)
	must(t, err)
	defer db.Close()
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("got %v", err)
	}
}

func TestDamagedOrNewerFileIsRefusedAndLeftAlone(t *testing.T) {
	sample := statetest.SampleFile(t)
	if _, why := readBytes(t, withVersion(t, "2")); !strings.Contains(why, "newer release") {
		t.Errorf("newer: %q", why)
	}
	for name, data := range map[string][]byte{
		"empty":       {},
		"text":        []byte("limits: {}\n"),
		"garbage":     bytes.Repeat([]byte("garbage!"), 8192),
		"zeros":       make([]byte, len(sample)),
		"one page":    sample[:samplePageSize],
		"meta pages":  sample[:2*samplePageSize],
		"a few pages": sample[:5*samplePageSize+100],
		"other rate":  bytes.ReplaceAll(sample, []byte("5000/min"), []byte("9000/min")),
	} {
		if _, why := readBytes(t, data); !strings.Contains(why, "damaged") {
			t.Errorf("%s: %q", name, why)
		}
	}
}

// damager patches copies of a file whose last two commits have the sample's contents.
type damager struct {
	data []byte
	want *File
}

func newDamager(t *testing.T) damager {
	want, why := readBytes(t, statetest.SampleFile(t))
	if why != "" {
		t.Fatal(why)
	}
	return damager{withVersion(t, "1"), want}
}

// refuses fails the test if the patched file is read with other contents.
func (d damager) refuses(t *testing.T, at int, patch []byte) bool {
	t.Helper()
	data := slices.Clone(d.data)
	copy(data[at:], patch)
	got, why := readBytes(t, data)
	if why == "" && !reflect.DeepEqual(got, d.want) {
		t.Fatalf("with %x at %d, the file opens with contents that were never committed", patch, at)
	}
	return why != ""
}

func TestFileWithOneDamagedMetaPageOpensFromTheOther(t *testing.T) {
	d := newDamager(t)
	for page := range 2 {
		if d.refuses(t, page*samplePageSize, make([]byte, samplePageSize)) {
			t.Errorf("it is refused without page %d", page)
		}
	}
}

func TestFlippedBitIsRefusedUnlessItWasUnused(t *testing.T) {
	d, random, refused := newDamager(t), rand.New(rand.NewPCG(5, 6)), 0
	for first := 2 * samplePageSize; first < len(d.data); first += samplePageSize {
		for trial := range 16 {
			at := first + random.IntN(8<<(trial%8)) // the offsets are near the start
			if d.refuses(t, at, []byte{d.data[at] ^ 1<<random.IntN(8)}) {
				refused++
			}
		}
	}
	if refused < 50 {
		t.Errorf("only %d were refused", refused)
	}
}

func TestDamageThatBboltWouldFollowForEverIsRefused(t *testing.T) {
	d := newDamager(t)
	db, err := bbolt.Open(fileWith(t, d.data), 0o600, nil)
	must(t, err)
	defer db.Close()
	tx, err := db.Begin(false)
	must(t, err)
	defer func() { _ = tx.Rollback() }()
	ids := map[string]int{}
	for id := range int(tx.Size()) / samplePageSize {
		page, _ := tx.Page(id)
		ids[page.Type] = id
	}
	branch := ids["branch"] * samplePageSize
	root := int(tx.Cursor().Bucket().Root()) * samplePageSize
	inline := root + bytes.Index(d.data[root:], []byte("meta")) + len("meta") + 16
	itself := binary.NativeEndian.AppendUint64(nil, uint64(ids["branch"]))
	for name, damage := range map[string]struct {
		at    int
		patch []byte
	}{
		"a branch is its own first child":  {branch + 24, itself},
		"a branch is its own second child": {branch + 40, itself},
		"a small bucket is zeroed":         {inline, make([]byte, 32)},
	} {
		if !d.refuses(t, damage.at, damage.patch) {
			t.Errorf("%s, and the file is not refused", name)
		}
	}
}

func FuzzRead(f *testing.F) {
	for page := range uint8(16) {
		f.Add(page, uint16(10), []byte{0xff, 0xff})
		f.Add(page, uint16(24), []byte{4})
		f.Add(page, uint16(400), []byte("9"))
	}
	var d damager
	f.Fuzz(func(t *testing.T, page uint8, offset uint16, patch []byte) {
		if d.data == nil {
			d = newDamager(t)
		}
		d.refuses(t, (int(page)*samplePageSize+int(offset%samplePageSize))%len(d.data), patch)
	})
}
