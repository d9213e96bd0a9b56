package store

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/filbertgrid/filbert/internal/base"
)

// A ref is the index of a node.
type ref = uint32

const none ref = math.MaxUint32

// What a record and a shelf are reckoned to take beside keys and values.
const (
	recordOverhead = 64
	shelfOverhead  = 384
)

// node is the fixed part of a record, in 48 bytes. Its blob holds the key, then
// the rank and lock if it has any, then the value.
type node struct {
	version  base.Version
	deadline int64
	wake     int64 // when to look at it next; never after its deadline, unless postponed
	hash     uint32
	next     ref // in its bucket
	slot     ref // in the timeline
	size     uint32
	page     uint32 // 24 bits of it, above the offset's highest 8
	offset   uint16
	shape    uint16 // the key's length, and the flags below
}

const (
	keyLengthMask = 1<<14 - 1
	hasRank       = 1 << 14
	isBound       = 1 << 15
	rankBytes     = 8 + 8 + 2
)

func (n *node) span() span { return span{n.page >> 8, n.page&0xff<<16 | uint32(n.offset), n.size} }

func (n *node) setSpan(s span) {
	n.page, n.offset, n.size = s.page<<8|s.offset>>16, uint16(s.offset), s.size
}

// shelf is a hash table of one map's records of one kind. Buckets go by the top
// bits of the hash and chains are sorted, so a walk is in order of hash whatever
// the table's size: a scan can resume after growth, and on another member.
// Chaining, unlike open addressing, stays quick when filled in that order.
type shelf struct {
	kind      Kind
	nodes     []node // without gaps
	buckets   []ref
	shift     uint8
	arena     arena
	timeline  []ref    // a heap by wake
	firstWake int64    // of the timeline's top, which every write would otherwise have to fetch
	recency   *recency // nil unless the map expires or evicts by use
	bytes     int64
}

// hashOf leaves out the low bits, which picked the partition.
func hashOf(key []byte) uint32 { return uint32(xxhash.Sum64(key) >> 32) }

func newShelf(kind Kind, m *memory) *shelf {
	return &shelf{kind: kind, buckets: []ref{none}, shift: 32, arena: arena{memory: m}, bytes: shelfOverhead}
}

func (s *shelf) len() int {
	if s == nil {
		return 0
	}
	return len(s.nodes)
}

func (s *shelf) find(hash uint32, key []byte) ref {
	if s == nil {
		return none
	}
	for i := s.buckets[hash>>s.shift]; i != none; {
		n := &s.nodes[i]
		if n.hash > hash {
			break
		}
		if n.hash == hash && bytes.Equal(s.arena.blob(n.span())[:n.shape&keyLengthMask], key) {
			return i
		}
		i = n.next
	}
	return none
}

func (s *shelf) read(i ref, r *Record) {
	n := &s.nodes[i]
	blob := s.arena.blob(n.span())
	keyEnd := n.shape & keyLengthMask
	*r = Record{Kind: s.kind, Key: blob[:keyEnd], Value: blob[keyEnd:], Version: n.version, Deadline: n.deadline}
	if n.shape&hasRank != 0 {
		rest := r.Value
		r.Rank = Rank{base.Fence(binary.LittleEndian.Uint64(rest)), binary.LittleEndian.Uint64(rest[8:])}
		lockEnd := rankBytes + binary.LittleEndian.Uint16(rest[16:])
		r.Lock, r.Value = rest[rankBytes:lockEnd], rest[lockEnd:]
	}
	if n.shape&isBound != 0 {
		r.Kind = Bound
	}
}

// put stores r, to be looked at no later than wake.
func (s *shelf) put(hash uint32, r *Record, wake int64) ref {
	shape, size := uint16(len(r.Key)), len(r.Key)+len(r.Value)
	if r.Kind == Bound {
		shape |= isBound
	}
	if r.Rank != (Rank{}) || len(r.Lock) > 0 {
		shape, size = shape|hasRank, size+rankBytes+len(r.Lock)
	}
	i := s.find(hash, r.Key)
	if i == none {
		i = s.add(hash, size)
	} else if n := &s.nodes[i]; int(n.size) != size || shape&hasRank != 0 {
		// A ranked record is not rewritten in place, where its parts could overlap their sources.
		s.arena.free(n.span())
		s.bytes += int64(size) - int64(n.size)
		n.setSpan(s.arena.alloc(size))
	}
	n := &s.nodes[i]
	n.version, n.deadline, n.shape = r.Version, r.Deadline, shape
	blob := append(s.arena.blob(n.span())[:0], r.Key...)
	if shape&hasRank != 0 {
		blob = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(blob, uint64(r.Fence)), r.Renewal)
		blob = append(binary.LittleEndian.AppendUint16(blob, uint16(len(r.Lock))), r.Lock...)
	}
	copy(blob[len(blob):size], r.Value)
	// A later deadline leaves the timeline alone until the earlier one comes.
	if wake < n.wake {
		s.schedule(i, wake)
	}
	s.compact()
	return i
}

func (s *shelf) add(hash uint32, size int) ref {
	i := ref(len(s.nodes))
	s.nodes = push(s.arena.memory, s.nodes, node{hash: hash, wake: Never, slot: none})
	s.nodes[i].setSpan(s.arena.alloc(size))
	s.bytes += int64(size) + recordOverhead
	s.recency.add(s.arena.memory)
	if s.link(i); len(s.nodes) > len(s.buckets) {
		s.rehash(s.shift - 1)
	}
	return i
}

func (s *shelf) link(i ref) {
	n := &s.nodes[i]
	at := &s.buckets[n.hash>>s.shift]
	for *at != none && s.nodes[*at].hash < n.hash {
		at = &s.nodes[*at].next
	}
	n.next, *at = *at, i
}

func (s *shelf) linkTo(i ref) *ref {
	at := &s.buckets[s.nodes[i].hash>>s.shift]
	for *at != i {
		at = &s.nodes[*at].next
	}
	return at
}

func (s *shelf) rehash(shift uint8) {
	retire(s.arena.memory, s.buckets)
	size := 1 << (32 - shift)
	s.shift, s.buckets = shift, allocate[ref](s.arena.memory, size)[:size]
	for i := range s.buckets {
		s.buckets[i] = none
	}
	for i := range s.nodes {
		s.link(ref(i))
	}
}

// remove fills the gap with the last node.
func (s *shelf) remove(i ref) {
	n := &s.nodes[i]
	s.schedule(i, Never)
	s.recency.remove(s.arena.memory, i)
	*s.linkTo(i) = n.next
	s.arena.free(n.span())
	s.bytes -= int64(n.size) + recordOverhead
	last := ref(len(s.nodes) - 1)
	if i != last {
		*s.linkTo(last) = i
		if *n = s.nodes[last]; n.slot != none {
			s.timeline[n.slot] = i
		}
	}
	s.nodes = pop(s.arena.memory, s.nodes)
	if len(s.nodes) < len(s.buckets)/8 {
		s.rehash(s.shift + 2)
	}
	s.compact()
}

// compact runs once the waste is in proportion to the work of ending it.
func (s *shelf) compact() {
	if s.arena.wasted < (s.arena.shared+len(s.nodes)*recordOverhead)/3+4*minPageBytes {
		return
	}
	old := s.arena
	old.retire()
	s.arena = arena{memory: old.memory}
	for i := range s.nodes {
		s.nodes[i].setSpan(s.arena.take(&old, s.nodes[i].span()))
	}
}

// walk visits the nodes from a hash on until visit returns false, and then the
// rest with that same hash. It returns where to resume, or End.
func (s *shelf) walk(from uint64, visit func(ref) bool) uint64 {
	if s == nil {
		return End
	}
	more, last := true, uint32(0)
	for bucket := from >> s.shift; bucket < uint64(len(s.buckets)); bucket++ {
		for i := s.buckets[bucket]; i != none; i = s.nodes[i].next {
			hash := s.nodes[i].hash
			if !more && hash != last {
				return uint64(hash)
			}
			if uint64(hash) >= from {
				more, last = visit(i) && more, hash
			}
		}
	}
	return End
}
