package state

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

// TestScenarios plays the stories in testdata. A line is
//
//	member operation names and options => answer; notices
//	after duration [without member] => notices
//
// and a line that starts with "##" begins a story on a new machine. Members are
// a, b and c, tickets are #1, fences f101, and times @5s. Each story is played
// again with the machine replaced by its snapshot after every line.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, story := range strings.Split(string(text), "## ")[1:] {
			lines := strings.Split(strings.TrimSpace(story), "\n")
			t.Run(lines[0], func(t *testing.T) {
				play(t, lines[1:], false)
				play(t, lines[1:], true)
			})
		}
	}
}

func play(t *testing.T, lines []string, restarting bool) {
	w := newWorld(t)
	for _, line := range lines {
		step, want, _ := strings.Cut(line, "=>")
		var got []string
		if words := strings.Fields(step); words[0] == "after" {
			var silent base.MemberID
			if len(words) > 2 {
				silent = memberNamed(words[3])
			}
			w.pass(duration(t, words[1]), silent)
		} else {
			answer := w.do(memberNamed(words[0]), parseCommand(t, words[1], words[2:]))
			if words[1] == "end" {
				answer.Value = 0 // only a hint
			}
			got = append(got, describeAnswer(answer))
		}
		for _, n := range w.notices {
			got = append(got, fmt.Sprintf("%c#%d %s", 'a'+rune(n.member)-1, n.Ticket,
				describeAnswer(Answer{Status: n.Status, Fence: n.Fence, Deadline: n.Deadline})))
		}
		w.notices = nil
		require.Equal(t, strings.TrimSpace(want), strings.Join(got, "; "), "%s (from snapshots: %v)", line, restarting)
		if restarting {
			w.restart()
		}
	}
}

func memberNamed(name string) base.MemberID { return base.MemberID(name[0]-'a') + 1 }

func duration(t *testing.T, text string) time.Duration {
	d, err := time.ParseDuration(text)
	require.NoError(t, err)
	return d
}

func number(t *testing.T, text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	require.NoError(t, err)
	return n
}

func parseCommand(t *testing.T, operation string, words []string) Command {
	c, known := map[string]Command{
		"lock":      lockCommand(0),
		"read":      {Op: OpAcquire, Kind: ReadWrite, Capacity: MaxCapacity, Weight: 1, Wait: true},
		"write":     {Op: OpAcquire, Kind: ReadWrite, Capacity: MaxCapacity, Weight: MaxCapacity, Wait: true},
		"semaphore": {Op: OpAcquire, Kind: Semaphore, Wait: true},
		"end":       {Op: OpEnd}, "extend": {Op: OpExtend}, "unlock": {Op: OpUnlock}, "prolong": {Op: OpProlong}, "info": {Op: OpInfo},
		"bind": {Op: OpBind}, "retime": {Op: OpRetime}, "free": {Op: OpFree}, "due": {Op: OpDue},
		"take": {Op: OpTake}, "replace": {Op: OpReplace}, "keep": {Op: OpExtendHold}, "release": {Op: OpRelease},
		"of": {Op: OpOf}, "pin": {Op: OpPin}, "confirm": {Op: OpConfirm},
		"init": {Op: OpCounterInit}, "get": {Op: OpCounterGet}, "set": {Op: OpCounterSet}, "add": {Op: OpCounterAdd},
		"subtract": {Op: OpCounterTake}, "once": {Op: OpCounterTakeOnce}, "swap": {Op: OpCounterSwap}, "delete": {Op: OpCounterDelete},
	}[operation]
	require.True(t, known, operation)
	c.Map = "m"
	for _, word := range words {
		switch key, value, _ := strings.Cut(word, "="); {
		case word == "try":
			c.Wait = false
		case word[0] == '#':
			c.Ticket = uint64(number(t, word[1:]))
		case strings.HasPrefix(word, "f1"):
			c.Fence = base.Fence(number(t, word[1:]))
			c.Fences = append(c.Fences, c.Fence)
		case key == "by":
			c.Owner = value
		case key == "for":
			c.TTL = duration(t, value)
		case key == "upgrades":
			c.Upgrades = uint64(number(t, value[1:]))
		case key == "n":
			c.Weight, c.Amount = number(t, value), number(t, value)
		case key == "of":
			c.Capacity, c.Expected = number(t, value), number(t, value)
		default:
			c.Names = append(c.Names, word)
		}
	}
	return c
}

func describeAnswer(a Answer) string {
	statuses := strings.Fields(`ok queued again shortened confirmed unchanged locked pinned not-held deadlock
		wrong-kind other-entry other-amount exhausted overflow too-many-keys full invalid`)
	words := append([]string{statuses[a.Status]}, a.Names...)
	add := func(present bool, format string, args ...any) {
		if present {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(a.Fence != 0, "f%d", a.Fence)
	add(a.Deadline != 0, "@%v", time.Duration(a.Deadline))
	add(a.Value != 0, "%d", a.Value)
	for _, d := range a.Deadlines {
		add(true, "@%v", time.Duration(d))
	}
	for _, e := range a.Write {
		add(true, "+%s/f%d.%d@%v", e.Key, e.Fence, e.Renewal, time.Duration(e.Deadline))
		add(e.Confirmed, "confirmed")
	}
	for _, e := range a.Remove {
		add(true, "-%s/f%d", e.Key, e.Fence)
	}
	for _, l := range a.Locks {
		add(true, "[%s holders=%d waiters=%d]", l.Name, l.Holders, l.Waiters)
	}
	return strings.Join(words, " ")
}
