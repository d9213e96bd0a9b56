package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// size is a number of bytes as people write it: 512MiB, 1.5 GB, 2Gi.
type size int64

var sizeUnits = map[string]float64{
	"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
}

func (s *size) UnmarshalText(text []byte) error {
	bare := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(string(text))), "b")
	number := strings.TrimRight(bare, "kmgti")
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if n *= sizeUnits[bare[len(number):]]; err == nil && n >= 1 && n < math.MaxInt64 {
		*s = size(n)
		return nil
	}
	return fmt.Errorf("%q is not a size; write one like 512MiB or 4GiB", text)
}

func (s size) String() string {
	if s < 1<<10 {
		return fmt.Sprintf("%d B", int64(s))
	}
	n, unit := float64(s)/(1<<10), 0
	for ; n >= 1<<10; n /= 1 << 10 {
		unit++
	}
	return fmt.Sprintf("%s %ciB", strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0"), "KMGTPE"[unit])
}
