// Package boltstate reads weir.db, the bbolt file in which earlier releases kept a data directory's
// state, so that sqlstate can import it. It never writes.
package boltstate

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime/debug"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/weir/weir/internal/state"
)

// FileName is the file's name in a data directory.
const FileName = "weir.db"

const (
	lastVersion = 1
	lockTimeout = 250 * time.Millisecond
)

var errNewer = errors.New("is from a newer release of Weir")

// File is all that a weir.db holds.
type File struct {
	state.Contents
	Secret string
	Seed   []byte
	Counts [][]byte // the journal of quotas and lockouts
	Digest string   // the SHA-256 of the file
}

// Read refuses a file that is damaged, in use or of an unknown version, with an error that names it.
func Read(path string) (*File, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := read(path, data)
	switch {
	case err == nil:
		file.Digest = fmt.Sprintf("%x", sha256.Sum256(data))
		return file, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%s is in use by another process; each needs a data directory of its own", path)
	case errors.Is(err, errNewer):
		return nil, fmt.Errorf("%s %w and was left as it is", path, err)
	}
	return nil, fmt.Errorf("%s is damaged (%w) and was left as it is; restore a backup, or move it away to start afresh",
		path, err)
}

func read(path string, data []byte) (file *File, err error) {
	// bbolt trusts every offset in a file, so damage shows as a panic or a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errBroken
		}
	}()
	if len(data) == 0 {
		return nil, errors.New("it is empty") // bbolt would take it for a new one
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if err != nil {
		return nil, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		if err := checkStructure(tx, data); err != nil {
			return err
		}
		if err := checkContents(tx); err != nil {
			return err
		}
		file, err = decode(tx)
		return err
	})
	return file, err
}

func meta(tx *bbolt.Tx, key string) string {
	if bucket := tx.Bucket([]byte("meta")); bucket != nil {
		return string(bucket.Get([]byte(key)))
	}
	return ""
}

// checkContents checks the version and the stored sum, which adds up a checksum of every other entry.
func checkContents(tx *bbolt.Tx) error {
	version, _ := strconv.Atoi(meta(tx, "version"))
	if version > lastVersion {
		return fmt.Errorf("%w (format %d, and this one reads %d)", errNewer, version, lastVersion)
	}
	if version < 1 {
		return errors.New("it is not a data file of Weir's")
	}
	var sum uint64
	for _, name := range []string{"meta", "overrides", "audit", "quotas"} {
		bucket := tx.Bucket([]byte(name))
		if bucket == nil {
			return fmt.Errorf("it has no %s", name)
		}
		cursor := bucket.Cursor()
		for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
			if name != "meta" || string(key) != "sum" {
				sum += checksum([]byte(name), key, value)
			}
		}
	}
	if strconv.FormatUint(sum, 10) != meta(tx, "sum") {
		return errors.New("its checksum is wrong")
	}
	return nil
}

func checksum(bucket, key, value []byte) uint64 {
	var crc uint32
	for _, part := range [][]byte{bucket, key, value} {
		crc = crc32.Update(crc, crc32.IEEETable, part)
	}
	return uint64(len(key))<<32 | uint64(crc)
}

func decode(tx *bbolt.Tx) (*File, error) {
	f := &File{Secret: meta(tx, "secret"), Seed: []byte(meta(tx, "seed"))}
	f.Overrides = map[string]*state.Override{}
	return f, errors.Join(
		tx.Bucket([]byte("overrides")).ForEach(func(key, value []byte) error {
			o := new(state.Override)
			f.Overrides[string(key)] = o
			return json.Unmarshal(value, o)
		}),
		tx.Bucket([]byte("audit")).ForEach(func(_, value []byte) error {
			f.Records = append(f.Records, state.Record{})
			return json.Unmarshal(value, &f.Records[len(f.Records)-1])
		}),
		tx.Bucket([]byte("quotas")).ForEach(func(_, chunk []byte) error {
			f.Counts = append(f.Counts, bytes.Clone(chunk))
			return nil
		}))
}
