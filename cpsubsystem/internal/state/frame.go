package state

import (
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

// format is the first byte of every batch and snapshot.
const format = 1

// Time is group time: nanoseconds that the group has counted since it began.
// It never runs faster than real time, and stands still while no member runs.
type Time int64

// maxTime leaves room to add MaxTTL.
const maxTime = Time(MaxTTL + MaxTTL/2)

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Batch is one entry of the Raft log.
type Batch struct {
	Reign  uint64 // names the spell of leadership that stamped it
	Stamp  Time
	Wall   int64  // the leader's wall clock in microseconds, the floor for fences
	Frames []byte // as AppendFrame wrote them
}

// Encode returns the entry in a fresh buffer.
func (b Batch) Encode() []byte {
	const header = 1 + 3*8
	entry := append(make([]byte, 0, header+len(b.Frames)), format)
	entry = wire.AppendFixed(entry, b.Reign)
	entry = wire.AppendFixed(entry, uint64(b.Stamp))
	entry = wire.AppendFixed(entry, uint64(b.Wall))
	return append(entry, b.Frames...)
}

// DecodeBatch reads an entry. Frames points into it.
func DecodeBatch(entry []byte) (Batch, error) {
	r := wire.NewReader(entry)
	if err := checkFormat("log entry", r.Byte()); err != nil {
		return Batch{}, err
	}
	b := Batch{Reign: r.Fixed(), Stamp: Time(r.Fixed()), Wall: int64(r.Fixed()), Frames: r.Rest()}
	if b.Stamp < 0 || b.Stamp > maxTime {
		r.Fail()
	}
	return b, r.Err()
}

func checkFormat(what string, found byte) error {
	if found != format {
		return fmt.Errorf("filbert: a %s of the locks has format %d, and this release reads format %d", what, found, format)
	}
	return nil
}

// AppendFrame adds a member's encoded frame to the Frames of a batch.
func AppendFrame(frames []byte, from base.MemberID, frame []byte) []byte {
	return wire.AppendBytes(wire.AppendFixed(frames, uint64(from)), frame)
}

// Frame is what a member sends. Any frame renews its session.
type Frame struct {
	Session    uint64 // 0 opens one
	Number     uint64 // grows; the last number again asks for its answers again
	Heard      uint64 // how many of the session's notices the member has had
	Sent       int64  // the member's own clock, echoed in the Report
	SessionTTL time.Duration
	Commands   []byte
}

// Append appends the frame's encoding. The commands come last.
func (f *Frame) Append(b []byte) []byte {
	b = wire.AppendFixed(b, f.Session)
	b = wire.AppendUint(wire.AppendUint(b, f.Number), f.Heard)
	b = wire.AppendInt(wire.AppendInt(b, f.Sent), int64(f.SessionTTL))
	return append(b, f.Commands...)
}

// DecodeFrame reads a frame. Commands points into b.
func DecodeFrame(b []byte) (Frame, error) {
	r := wire.NewReader(b)
	f := Frame{
		Session: r.Fixed(), Number: r.Uint(), Heard: r.Uint(), Sent: r.Int(),
		SessionTTL: min(time.Duration(r.Int()), MaxTTL), Commands: r.Rest(),
	}
	if f.SessionTTL <= 0 {
		r.Fail()
	}
	return f, r.Err()
}

// Occasion is why a Report was sent.
type Occasion uint8

// The occasions.
const (
	// Answering: the frame is settled. The commands past its last answer were
	// not applied, and never will be.
	Answering Occasion = iota
	// Notifying: there are new notices.
	Notifying
	// NoSession: the group has forgotten the session, and ignored this frame.
	NoSession
	// NotProposed: the receiver does not lead or is full, and dropped this frame.
	NotProposed
)

// Report is what a member gets back.
type Report struct {
	Occasion Occasion
	Session  uint64
	Number   uint64 // of the frame that it answers, or the latest that was applied
	Sent     int64  // as in that frame
	Now      Time
	Answers  []byte
	Earlier  uint64 // how many notices came before these
	Notices  []Notice
}

// Append appends the report's encoding.
func (p *Report) Append(b []byte) []byte {
	b = wire.AppendFixed(append(b, byte(p.Occasion)), p.Session)
	b = wire.AppendUint(b, p.Number)
	b = wire.AppendInt(wire.AppendInt(b, p.Sent), int64(p.Now))
	b = wire.AppendBytes(b, p.Answers)
	return appendNotices(wire.AppendUint(b, p.Earlier), p.Notices)
}

// DecodeReport reads a report. Answers points into b.
func DecodeReport(b []byte) (Report, error) {
	r := wire.NewReader(b)
	p := Report{
		Occasion: Occasion(r.Byte()), Session: r.Fixed(), Number: r.Uint(), Sent: r.Int(), Now: Time(r.Int()),
		Answers: r.Bytes(), Earlier: r.Uint(), Notices: readNotices(&r),
	}
	return p, r.End()
}

// Delivery is a report and the member that it is for.
type Delivery struct {
	To base.MemberID
	Report
}
