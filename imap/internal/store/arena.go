package store

const (
	minPageBytes = 128
	maxPageBytes = 1 << 23 // an offset has 24 bits in a node
	// A larger blob gets a page of its own, which is let go with it.
	maxSharedBlob = 4 << 10
	// What the place of such a page in the list is reckoned to waste afterwards.
	emptyPageBytes = 64
)

// span is the place of one blob.
type span struct {
	page, offset, size uint32
}

// arena hands out blobs from pages, and never uses a place twice: its shelf
// moves to a fresh arena once enough is wasted.
type arena struct {
	memory *memory
	pages  [][]byte
	open   uint32 // the page that is being filled
	shared int    // bytes of the live blobs that share pages
	wasted int
}

func (a *arena) blob(s span) []byte {
	end := s.offset + s.size
	return a.pages[s.page][s.offset:end:end]
}

func (a *arena) alloc(size int) span {
	if size > maxSharedBlob {
		return a.adopt(make([]byte, size))
	}
	if len(a.pages) == 0 || cap(a.pages[a.open])-len(a.pages[a.open]) <= size {
		a.open = uint32(len(a.pages))
		a.pages = append(a.pages, allocate[byte](a.memory, max(a.nextPageBytes(), size)))
	}
	page := a.pages[a.open]
	a.pages[a.open] = page[:len(page)+size]
	a.shared += size
	return span{page: a.open, offset: uint32(len(page)), size: uint32(size)}
}

// nextPageBytes keeps the spare room in proportion, but soon moves to mapped pages, where it is free.
func (a *arena) nextPageBytes() int {
	if a.shared < minMappedBytes {
		return max(minPageBytes, a.shared/4)
	}
	return min(max(4*minMappedBytes, a.shared/4), maxPageBytes)
}

func (a *arena) retire() {
	for _, page := range a.pages {
		retire(a.memory, page)
	}
}

func (a *arena) adopt(blob []byte) span {
	a.pages = append(a.pages, blob)
	return span{page: uint32(len(a.pages) - 1), size: uint32(len(blob))}
}

func (a *arena) free(s span) {
	if s.size > maxSharedBlob {
		a.pages[s.page] = nil
		a.wasted += emptyPageBytes
	} else {
		a.shared -= int(s.size)
		a.wasted += int(s.size)
	}
}

// take brings a blob over from an arena that is being given up.
func (a *arena) take(from *arena, s span) span {
	if s.size > maxSharedBlob {
		return a.adopt(from.blob(s))
	}
	to := a.alloc(int(s.size))
	copy(a.blob(to), from.blob(s))
	return to
}
