package codec

import (
	"encoding/binary"
	"time"
)

// MessagePack's own timestamp has no zone, so it carries the times in UTC. Any
// other goes into an extension of ours: seconds, nanoseconds and offset.
const (
	timestampExt = -1
	zonedTimeExt = 1
	zonedTimeLen = 16
)

func (b *Buffer) time(t time.Time) error {
	if t.Location() == time.UTC {
		return b.tokens.EncodeTime(t)
	}
	if err := b.tokens.EncodeExtHeader(zonedTimeExt, zonedTimeLen); err != nil {
		return err
	}
	_, offset := t.Zone()
	var body [zonedTimeLen]byte
	binary.BigEndian.PutUint64(body[:], uint64(t.Unix()))
	binary.BigEndian.PutUint32(body[8:], uint32(t.Nanosecond()))
	binary.BigEndian.PutUint32(body[12:], uint32(offset))
	_, err := b.out.Write(body[:])
	return err
}

func (d *decoder) time() (time.Time, error) {
	if d.peek() == tokenString { // as someone typed it, or as it came out of JSON
		text, err := d.span()
		if err != nil {
			return time.Time{}, err
		}
		return time.Parse(time.RFC3339Nano, string(text))
	}
	if d.peek() != tokenTime {
		return time.Time{}, d.mismatch("time.Time")
	}
	start := d.in.at
	ext, size, err := d.tokens.DecodeExtHeader()
	if err == nil && ext == timestampExt && size <= zonedTimeLen {
		d.in.at = start
		t, err := d.tokens.DecodeTime()
		return t.UTC(), malformedIf(err)
	}
	body, ok := d.in.take(zonedTimeLen)
	if err != nil || !ok || ext != zonedTimeExt || size != zonedTimeLen {
		return time.Time{}, errMalformed
	}
	t := time.Unix(int64(binary.BigEndian.Uint64(body)), int64(binary.BigEndian.Uint32(body[8:])))
	offset := int(int32(binary.BigEndian.Uint32(body[12:])))
	if _, local := t.Zone(); local != offset {
		t = t.In(time.FixedZone("", offset))
	}
	return t, nil
}
