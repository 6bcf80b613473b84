// Package keyfile reads and edits a CSV file of API keys, with a row for each key and its owner.
//
// [Read] returns a [Table], which finds the caller that a key belongs to and keeps only hashes.
// [Add] and [Revoke] change a file atomically, and leave the rest of it as its owner saved it.
// No error quotes a cell, since any cell could be a key.
package keyfile

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/weir/weir/internal/textfile"
	"github.com/weir/weir/internal/web/request"
)

// The limits of a key file.
const (
	MaxKey    = 16 << 10 // bytes in one key
	maxSize   = 256 << 20
	maxRows   = 2_000_000
	maxFaults = 20 // reported at once
)

// Key is a row of a key file, less its secret. Caller.Key is its id.
type Key struct {
	request.Caller
	Line   int
	digest Digest
}

// SHA256 returns the hash of the key, in hexadecimal.
func (k *Key) SHA256() string { return hex.EncodeToString(k.digest[:]) }

// Table holds the keys of a file, by id. Nothing in it may be changed.
type Table map[uint64]*Key

// Read returns the keys of the file at path, or an error with a line for each fault.
func Read(path string) (Table, error) {
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	return file.Table, nil
}

func readText(path string) (string, error) {
	_, err := stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the api_key source's file is missing; weir keys add --policy would create it: %w", err)
	} else if err != nil {
		return "", err
	}
	return textfile.Read(path, maxSize)
}

// stat refuses, without opening it, a file that is too large or whose reading might never end.
func stat(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: not a regular file", path)
	case info.Size() > maxSize:
		return nil, fmt.Errorf("%s: the file is larger than the limit of %d MiB", path, maxSize>>20)
	}
	return info, nil
}

// parse returns the rows that are right even if others are wrong, so that their keys can still be revoked.
func parse(path, text string) (*header, Table, error) {
	h, err := findHeader(path, text)
	if err != nil {
		return nil, nil, err
	}
	b := builder{
		header: h,
		table:  make(Table, min(strings.Count(h.body, "\n"), maxRows)),
		source: "api_key " + filepath.Base(path) + ":",
		attrs:  map[string][]request.Attr{},
	}
	var faults []error
	count := 0
	for row, err := range h.rows {
		count++
		if count > maxRows {
			return nil, nil, fmt.Errorf("%s: the file has more than the limit of %d rows", path, maxRows)
		}
		if err == nil && !h.isRepeatedIn(row) {
			err = b.add(row)
		}
		if err != nil && len(faults) < maxFaults {
			faults = append(faults, fmt.Errorf("%s:%d: %w", path, row.first, err))
		}
		if len(faults) == maxFaults {
			faults = append(faults, fmt.Errorf("%s: stopped after %d errors", path, maxFaults))
		}
	}
	return h, b.table, errors.Join(faults...)
}

// builder makes a table from rows.
type builder struct {
	*header
	table  Table
	source string
	attrs  map[string][]request.Attr // by their cells, joined; rows with the same attributes share one list
}

// callerOf copies each value, since a cell shares its memory with the key, which must not be kept.
func (b *builder) callerOf(r row) request.Caller {
	value := func(column string) string { return unescapeFormula(b.cell(r.cells, column)) }
	joined := make([]byte, 0, 64)
	for i, cell := range r.cells {
		if strings.HasPrefix(b.columns[i], "attr.") {
			joined = append(append(joined, cell...), 0)
		}
	}
	c := request.Caller{Attrs: b.attrs[string(joined)]}
	if c.Attrs == nil {
		for i, cell := range r.cells {
			if strings.HasPrefix(b.columns[i], "attr.") {
				c.Set(b.columns[i], unique.Make(unescapeFormula(cell)).Value())
			}
		}
		b.attrs[string(joined)] = c.Attrs
	}
	c.Tenant = unique.Make(value("tenant")).Value()
	c.Plan = unique.Make(strings.ToLower(value("plan"))).Value()
	c.User = strings.Clone(value("user")) // seldom repeated
	return c
}

func (b *builder) add(r row) error {
	digest, err := b.digestOf(r)
	if err != nil {
		return err
	}
	k := &Key{Caller: b.callerOf(r), Line: r.first, digest: digest}
	first := b.table[digest.number()]
	switch {
	case first == nil:
		k.Key = digest.ID()
		k.Source = b.source + strconv.Itoa(k.Line)
		b.table[digest.number()] = k
	case first.digest != digest:
		return fmt.Errorf("the key's hash starts like that on line %d, so both would have one id; replace one", first.Line)
	case first.Tenant != k.Tenant || first.User != k.User || first.Plan != k.Plan || !slices.Equal(first.Attrs, k.Attrs):
		return fmt.Errorf("the same key is on line %d with other values; keep one of the rows", first.Line)
	}
	return nil
}

// Verify returns the caller whose key is secret, or nil. It does not allocate.
func (t Table) Verify(secret string) *request.Caller {
	digest := Hash(secret)
	if k := t[digest.number()]; k != nil && k.digest == digest {
		return &k.Caller
	}
	return nil
}

// Find returns the first key that has all of the values that are not empty, or nil.
// Without an id, it reads every row.
func (t Table) Find(tenant, user, id string) *Key {
	fits := func(k *Key) bool { return (tenant == "" || k.Tenant == tenant) && (user == "" || k.User == user) }
	if id != "" {
		number, _ := strconv.ParseUint(id, 16, 64) // text that is not an id fails the comparison below
		if k := t[number]; k != nil && k.Key == id && fits(k) {
			return k
		}
		return nil
	}
	var first *Key
	for _, k := range t {
		if fits(k) && (first == nil || k.Line < first.Line) {
			first = k
		}
	}
	return first
}

// Keys returns the keys in the order of the file.
func (t Table) Keys() []*Key {
	return slices.SortedFunc(maps.Values(t), func(a, b *Key) int { return cmp.Compare(a.Line, b.Line) })
}
