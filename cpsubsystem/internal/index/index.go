// Package index is a hash table for items that come and go all the time, as
// locks do. Unlike a Go map it hashes a key once for its whole stay, allocates
// nothing per item, and gives its memory back when it empties.
package index

import "math/bits"

const minBuckets = 256

// Link is an item's place in one Table. The item embeds it.
type Link[T any] struct {
	Item *T
	hash uint64
	next *Link[T]
}

// Table finds items by a hash. The caller compares their keys. The zero value
// is empty.
type Table[T any] struct {
	buckets []*Link[T]
	size    int
}

// Len is the number of items.
func (t *Table[T]) Len() int { return t.size }

// bucket spreads the hash first, so that a counter can serve as one.
func (t *Table[T]) bucket(hash uint64) **Link[T] {
	const goldenRatio = 0x9e3779b97f4a7c15
	i, _ := bits.Mul64(hash*goldenRatio, uint64(len(t.buckets)))
	return &t.buckets[i]
}

// First returns the link of an item with that hash, or nil.
func (t *Table[T]) First(hash uint64) *Link[T] {
	if t.size == 0 {
		return nil
	}
	return (*t.bucket(hash)).seek(hash)
}

// Next returns the link of another item with the same hash, or nil.
func (l *Link[T]) Next() *Link[T] { return l.next.seek(l.hash) }

func (l *Link[T]) seek(hash uint64) *Link[T] {
	for l != nil && l.hash != hash {
		l = l.next
	}
	return l
}

// Add adds item, whose link must not be in use.
func (t *Table[T]) Add(link *Link[T], item *T, hash uint64) {
	if t.size++; t.size > len(t.buckets) {
		t.resize(max(minBuckets, 2*len(t.buckets)))
	}
	link.Item, link.hash = item, hash
	t.insert(link)
}

func (t *Table[T]) insert(link *Link[T]) {
	head := t.bucket(link.hash)
	link.next, *head = *head, link
}

// Remove takes out the item with that link, which must be in the table.
func (t *Table[T]) Remove(link *Link[T]) {
	at := t.bucket(link.hash)
	for *at != link {
		at = &(*at).next
	}
	*at, link.next = link.next, nil
	if t.size--; t.size < len(t.buckets)/8 && len(t.buckets) > minBuckets {
		t.resize(len(t.buckets) / 2)
	}
}

func (t *Table[T]) resize(buckets int) {
	old := t.buckets
	t.buckets = make([]*Link[T], buckets)
	for _, link := range old {
		for link != nil {
			next := link.next
			t.insert(link)
			link = next
		}
	}
}

// Items returns the items, in no order that may be relied on.
func (t *Table[T]) Items() []*T {
	items := make([]*T, 0, t.size)
	for _, link := range t.buckets {
		for ; link != nil; link = link.next {
			items = append(items, link.Item)
		}
	}
	return items
}
