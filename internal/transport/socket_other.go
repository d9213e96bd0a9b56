//go:build !linux

package transport

import "errors"

// Here links use their connections as package net provides them.
const hasDirectIO = false

func readDirect(uintptr, []byte) (int, error)  { return 0, errors.ErrUnsupported }
func writeDirect(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }
