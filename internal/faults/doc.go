// Package faults runs workloads on a grid while it crashes, pauses and splits
// its members, and then judges the history. It has only tests, which
// docs/testing.md describes.
//
// The test process drives everything: its clients send requests to an agent
// beside each member, so one clock times them all, and a member's death loses
// no part of the record.
package faults
