//go:build unix

package store

import "syscall"

// mapRegion returns nil if the system refuses.
func mapRegion(size int) []byte {
	region, _ := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	return region
}

func unmapRegion(region []byte) { _ = syscall.Munmap(region) }
