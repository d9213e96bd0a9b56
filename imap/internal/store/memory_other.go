//go:build !unix

package store

// Here everything lies on the Go heap.

func mapRegion(int) []byte { return nil }

func unmapRegion([]byte) {}
