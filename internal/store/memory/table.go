package memory

import "github.com/weir/weir/internal/algo"

// id is a seeded 128-bit hash that stands for a space and a key.
type id struct{ lo, hi uint64 }

// entry fills exactly one cache line.
type entry struct {
	id id
	algo.State
	refusedAt int64 // 0 unless refused since the key last recovered
}

const (
	// chunkLen keeps a chunk at 512 bytes, the most that Go allocates with no
	// header, so that entries stay aligned to cache lines.
	chunkLen = 8

	placeBits = 24
	placeMask = 1<<placeBits - 1
)

// table maps ids to entries in about 72 bytes each, where a Go map takes up to 150.
// Entries are packed without gaps, and only the small index has spare room.
type table struct {
	// index is probed linearly. A slot is 0, or eight bits of the id above the entry's place plus one.
	index  []uint32
	chunks []*[chunkLen]entry
	len    int
}

func (k id) tag() uint32 { return uint32(k.lo>>32) &^ placeMask }

func (t *table) at(place int) *entry {
	return &t.chunks[uint(place)/chunkLen][uint(place)%chunkLen]
}

func placeIn(slot uint32) int { return int(slot&placeMask) - 1 }

// find returns nil if k is absent. The pointer is good until the next remove.
func (t *table) find(k id) *entry {
	if t.len == 0 {
		return nil
	}
	mask := uint64(len(t.index) - 1)
	for i := k.lo & mask; t.index[i] != 0; i = (i + 1) & mask {
		if slot := t.index[i]; slot&^placeMask == k.tag() {
			if e := t.at(placeIn(slot)); e.id == k {
				return e
			}
		}
	}
	return nil
}

// add inserts an entry whose id is absent.
func (t *table) add(e entry) {
	if t.len >= len(t.index)*3/4 {
		t.reindex(max(8, 2*len(t.index)))
	}
	if t.len == len(t.chunks)*chunkLen {
		t.chunks = append(t.chunks, new([chunkLen]entry))
	}
	*t.at(t.len) = e
	t.link(t.len)
	t.len++
}

// remove drops the entry at place, and moves the last one there.
func (t *table) remove(place int) {
	t.unlink(t.slotOf(place))
	t.len--
	if last := t.at(t.len); place != t.len {
		t.index[t.slotOf(t.len)] = last.id.tag() | uint32(place+1)
		*t.at(place) = *last
	}
	*t.at(t.len) = entry{}

	// One spare chunk stays, so that a table of steady size never allocates.
	if spare := len(t.chunks) - 1; t.len <= (spare-1)*chunkLen {
		t.chunks[spare] = nil
		t.chunks = t.chunks[:spare]
	}
	if len(t.index) > 64 && t.len < len(t.index)/8 {
		t.reindex(len(t.index) / 2)
	}
}

func (t *table) slotOf(place int) uint64 {
	mask := uint64(len(t.index) - 1)
	i := t.at(place).id.lo & mask
	for placeIn(t.index[i]) != place {
		i = (i + 1) & mask
	}
	return i
}

func (t *table) link(place int) {
	k, mask := t.at(place).id, uint64(len(t.index)-1)
	i := k.lo & mask
	for t.index[i] != 0 {
		i = (i + 1) & mask
	}
	t.index[i] = k.tag() | uint32(place+1)
}

// unlink empties a slot, and shifts back those that were probed past it.
func (t *table) unlink(hole uint64) {
	mask := uint64(len(t.index) - 1)
	for i := (hole + 1) & mask; t.index[i] != 0; i = (i + 1) & mask {
		home := t.at(placeIn(t.index[i])).id.lo
		if (i-home)&mask >= (i-hole)&mask {
			t.index[hole], hole = t.index[i], i
		}
	}
	t.index[hole] = 0
}

func (t *table) reindex(slots int) {
	t.index = make([]uint32, slots)
	for place := range t.len {
		t.link(place)
	}
}
