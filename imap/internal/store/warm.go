package store

const (
	cacheLineBytes = 64
	warmLinks      = 3 // of a bucket's chain; few are longer
	warmBlobBytes  = 4 * cacheLineBytes
)

// Lookup is a key that is about to be found or applied.
type Lookup struct {
	Store     *Store
	Name, Key []byte

	shelf *shelf
	hash  uint32
	at    ref
}

// Warm brings what the lookups will read into the processor's cache. One lookup
// is a chain of misses, each waiting for the one before. Here all take each step
// together, in a loop that does not branch on what it loads, so that their waits
// overlap. The result means nothing; it keeps the compiler from dropping the loads.
//
//go:noinline
func Warm(lookups []Lookup) (sum uint32) {
	found := lookups[:0]
	for i := range lookups {
		l := &lookups[i]
		if m := l.Store.part(l.Name); m != nil && m.entries != nil {
			l.shelf, l.hash = m.entries, hashOf(l.Key)
			sum += uint32(m.slot) + uint32(l.shelf.bytes)
			found = append(found, *l)
		}
	}
	for i := range found {
		l := &found[i]
		l.at = l.shelf.buckets[l.hash>>l.shelf.shift]
	}
	for range warmLinks {
		for i := range found {
			if l := &found[i]; l.at != none {
				n := &l.shelf.nodes[l.at]
				sum += uint32(n.version) + uint32(n.shape)
			}
		}
		for i := range found {
			if l := &found[i]; l.at != none && l.shelf.nodes[l.at].hash < l.hash {
				l.at = l.shelf.nodes[l.at].next
			}
		}
	}
	for i := range found {
		if l := &found[i]; l.at != none {
			sum += touch(l.shelf.arena.blob(l.shelf.nodes[l.at].span()))
		}
	}
	return sum
}

func touch(blob []byte) (sum uint32) {
	if len(blob) == 0 {
		return 0
	}
	for at := 0; at < warmBlobBytes; at += cacheLineBytes {
		sum += uint32(blob[min(at, len(blob)-1)])
	}
	return sum
}
