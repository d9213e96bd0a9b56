package browsertest

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (b browser) click(ids ...string) {
	b.t.Helper()
	for _, id := range ids {
		b.do(chromedp.Click(chromedp.CSS("#" + id)))
	}
}

// seats waits until each of them is shown in state: free, held, sold, mine or yours.
func (b browser) seats(state string, ids ...string) {
	b.t.Helper()
	for _, id := range ids {
		b.has(1, "#"+id+"[data-state="+state[:1]+"]")
	}
}

func TestBoxOffice(t *testing.T) {
	url, instances := startBoxOffice(t)
	alice, bob := openBrowser(t, url), openBrowser(t, url)
	alice.hasText("#tally", "^510 of 510")
	bob.hasText("#tally", "^510 of 510")

	t.Log("two browsers want one seat")
	alice.click("F14", "F15")
	alice.seats("mine", "F14", "F15")
	bob.seats("held", "F14", "F15")
	bob.click("F15")
	bob.hasText("#message", "quicker: F15")

	t.Log("the hold runs out on both screens, and a seat goes to the waitlist")
	bob.click("waitlist")
	bob.hasText("#message", "on the waitlist")
	alice.hasText("#countdown", `^Held for 0:0[1-5]$`)
	bob.has(1, "#hall [data-state=m]")
	alice.has(0, "#hall [data-state=m]")
	alice.hasText("#tally", "^509 of 510")
	bob.click("coupon", "pay")
	bob.hasText("#tickets", "F1[45]$")
	alice.has(1, "#hall [data-state=s]")
	alice.hasText("#coupons", "49 left")

	t.Log("an instance is killed under a hold")
	alice.click("H10", "H11", "H12")
	alice.seats("mine", "H10", "H11", "H12")
	require.NoError(t, instances[0].Kill())
	alice.click("pay")
	alice.seats("yours", "H10", "H11", "H12")
	bob.seats("sold", "H10", "H11", "H12")

	bob.click("D5", "D6", "D7", "D8")
	alice.click("J20", "J21", "J22", "J22")
	alice.seats("held", "D5", "D8")
	alice.hasText("#picked", "^Seats J20, J21$")
	alice.save("boxoffice")
}

// startBoxOffice runs the example's one command.
func startBoxOffice(t *testing.T) (url string, instances []*os.Process) {
	dir := t.TempDir()
	out, err := exec.Command("go", "build", "-C", "../examples/boxoffice", "-o", dir).CombinedOutput()
	require.NoError(t, err, "%s", out)

	demo := exec.Command(filepath.Join(dir, "boxoffice"), "-http", "127.0.0.1:0", "-hold", "10s")
	demo.Dir, demo.Stderr = dir, t.Output()
	output, err := demo.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, demo.Start())
	t.Cleanup(func() {
		assert.NoError(t, demo.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, demo.Wait())
	})
	lines := bufio.NewScanner(output)
	for lines.Scan() && !strings.HasPrefix(lines.Text(), "Open") {
		pid, err := strconv.Atoi(regexp.MustCompile(`process (\d+)`).FindStringSubmatch(lines.Text())[1])
		require.NoError(t, err)
		instance, err := os.FindProcess(pid)
		require.NoError(t, err)
		instances = append(instances, instance)
	}
	require.Len(t, instances, 3)
	return strings.Fields(lines.Text())[1], instances
}
