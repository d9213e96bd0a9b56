package store

import (
	"sync/atomic"
	"unsafe"
)

const (
	// A smaller slice lies on the Go heap.
	minMappedBytes = 32 << 10
	// The system limits a process's mappings, and the Go runtime dies without one.
	maxMappings = 8192
)

// memory keeps a store's large slices outside the Go heap. There the collector
// would sweep them in every cycle, and let the host's garbage grow as large as
// they are. Spare capacity that is never written takes no memory either.
//
// A slice that is given up stays readable until free, since a Record may point
// into it. Its elements must hold no pointers.
type memory struct {
	mappings *atomic.Int32 // of the whole member
	mapped   map[*byte][]byte
	retired  [][]byte
}

// allocate returns an empty slice with the given capacity.
func allocate[T byte | ref | node | use](m *memory, capacity int) []T {
	size := capacity * int(unsafe.Sizeof(*new(T)))
	if size < minMappedBytes || m.mappings.Load() >= maxMappings {
		return make([]T, 0, capacity)
	}
	region := mapRegion(size)
	if region == nil {
		return make([]T, 0, capacity)
	}
	if m.mappings.Add(1); m.mapped == nil {
		m.mapped = map[*byte][]byte{}
	}
	m.mapped[&region[0]] = region
	return unsafe.Slice((*T)(unsafe.Pointer(&region[0])), capacity)[:0]
}

func retire[T byte | ref | node | use](m *memory, list []T) {
	start := (*byte)(unsafe.Pointer(unsafe.SliceData(list)))
	if region := m.mapped[start]; region != nil {
		delete(m.mapped, start)
		m.retired = append(m.retired, region)
	}
}

func resized[T ref | node | use](m *memory, list []T, capacity int) []T {
	retire(m, list)
	return append(allocate[T](m, capacity), list...)
}

func push[T ref | node | use](m *memory, list []T, item T) []T {
	if len(list) == cap(list) {
		list = resized(m, list, len(list)+len(list)/4+2)
	}
	return append(list, item)
}

func pop[T ref | node | use](m *memory, list []T) []T {
	if list = list[:len(list)-1]; cap(list) > 16 && len(list) < cap(list)/4 {
		return resized(m, list, 2*len(list))
	}
	return list
}

// free returns the retired slices to the system.
func (m *memory) free() {
	for _, region := range m.retired {
		unmapRegion(region)
		m.mappings.Add(-1)
	}
	m.retired = nil
}

func (m *memory) freeAll() {
	for _, region := range m.mapped {
		retire(m, region)
	}
	m.free()
}
