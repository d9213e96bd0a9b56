package base

import (
	"encoding/binary"
	"errors"
)

// The errors that callers test for. Wrap them with %w and say which key or
// lock is meant and what to do.
var (
	ErrNotFound       = errors.New("filbert: not found")
	ErrConflict       = errors.New("filbert: conflict")
	ErrLocked         = errors.New("filbert: locked")
	ErrNotHeld        = errors.New("filbert: not held")
	ErrDeadlock       = errors.New("filbert: deadlock")
	ErrExhausted      = errors.New("filbert: exhausted")
	ErrUnavailable    = errors.New("filbert: unavailable")
	ErrUnknownOutcome = errors.New("filbert: unknown outcome")
	ErrTooLarge       = errors.New("filbert: too large")
	ErrFull           = errors.New("filbert: full")
	ErrClosed         = errors.New("filbert: closed")
)

// An error's place here is its bit on the wire, so new ones go at the end.
var wireErrors = [...]error{
	ErrNotFound, ErrConflict, ErrLocked, ErrNotHeld, ErrDeadlock, ErrExhausted,
	ErrUnavailable, ErrUnknownOutcome, ErrTooLarge, ErrFull, ErrClosed,
}

// AppendError appends err's text, and which of the errors above it wraps.
func AppendError(b []byte, err error) []byte {
	var kinds uint16
	for bit, kind := range wireErrors {
		if errors.Is(err, kind) {
			kinds |= 1 << bit
		}
	}
	return append(binary.LittleEndian.AppendUint16(b, kinds), err.Error()...)
}

// DecodeError turns all of b, as AppendError wrote it, back into an error.
func DecodeError(b []byte) error {
	if len(b) < 2 {
		return errors.New("filbert: a member sent a malformed error")
	}
	return &remoteError{kinds: binary.LittleEndian.Uint16(b), text: string(b[2:])}
}

type remoteError struct {
	kinds uint16
	text  string
}

func (e *remoteError) Error() string { return e.text }

func (e *remoteError) Unwrap() []error {
	var wrapped []error
	for bit, kind := range wireErrors {
		if e.kinds&(1<<bit) != 0 {
			wrapped = append(wrapped, kind)
		}
	}
	return wrapped
}
