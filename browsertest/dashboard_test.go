package browsertest

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
)

var warmUp = flag.Duration("warm-up", 0, "how long the graphs fill before the first screenshot")

const markup = `<img src=x onerror="document.body.remove()">`

func TestDashboard(t *testing.T) {
	filbert := filepath.Join(t.TempDir(), "filbert")
	build := exec.Command("go", "build", "-o", filbert, "./cmd/filbert")
	build.Dir = ".."
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)

	app := startApplication(t)
	serve := func() (*exec.Cmd, string) {
		return start(t, "addr=", filbert, "serve", "--name=boxoffice", "--addr=127.0.0.1:0", "--join", app.Addr())
	}
	first, firstAddr := serve()
	second, _ := serve()
	require.NoError(t, app.Ready(t.Context()))
	third, _ := serve()
	keepBusy(t, app)
	_, url := start(t, " at ", filbert, "ui", "--name=boxoffice", "--addr", firstAddr, "--listen=127.0.0.1:0")

	page := openBrowser(t, url)
	page.has(4, "#members tr")
	page.hasText("#verdict", "^Safe$")
	page.has(1, ".tag.leader")
	page.has(3, ".tag.voter")
	page.has(256, "#partitions .cell:not(.bare)")
	for _, rate := range []string{"#reads", "#writes", "#lock_calls"} {
		page.hasText(rate+" strong", `^[1-9][\d,]+/s$`)
	}
	page.hasText("#map_latency strong", `\d ms$`)
	page.hasText("#lock_latency strong", `\d ms$`)
	page.hasText("#maps", `seats\s+5\s`)
	page.hasText("#locks", `^nightly-report\s+worker-1\s+\d{16}\s+renewed\s+2\n`)
	time.Sleep(*warmUp)
	page.save("dashboard")

	t.Log("names, keys and values are text")
	require.NoError(t, app.Map(markup).Put(t.Context(), markup, markup))
	_, err = app.Holds("seats").Take(t.Context(), markup, time.Hour, markup)
	require.NoError(t, err)
	page.hasText("#maps", "<img")
	page.hasText("#locks", `seats:<img.*\s+<img`)
	page.do(chromedp.Click(chromedp.CSS("#maps button[value^='3c']")))
	page.hasText("#entries", `^<img.*>\s+<img`)
	page.has(0, "main img")
	page.do(chromedp.Click(chromedp.CSS("#maps button[value='73657373696f6e73']"))) // sessions
	page.has(100, "#entries tr")
	page.do(chromedp.SendKeys(chromedp.CSS("#key-prefix"), "user:123"))
	page.has(11, "#entries tr")
	page.save("entries")

	t.Log("the member that the dashboard talks to is killed")
	require.NoError(t, first.Process.Kill())
	page.has(3, "#members tr")
	shows(page, fmt.Sprintf(`document.querySelector("#members").innerText.includes(%q)`, firstAddr), false)
	page.hasText("#verdict", "^Safe$")
	page.hasText("#maps", `sessions\s+5,000\s`)

	t.Log("the majority is killed")
	require.NoError(t, second.Process.Kill())
	require.NoError(t, third.Process.Kill())
	page.hasText("#verdict", "^Not safe$")
	page.hasText("#problems", "filbert recover")
	page.hasText("#locks", "cannot be read")
	page.has(256, "#partitions .cell.bare")
	page.save("no-majority")

	t.Log("a move is marked; real ones are over between two polls, so the page is told of one")
	shows(page, `window.realFetch ??= fetch, window.fetch = async url => {
		const answer = await realFetch(url);
		if (!answer.ok) return answer;
		const state = await answer.json();
		state.partitions[7].incoming = "newcomer";
		return Response.json(state);
	}, true`, true)
	page.has(1, "#partitions .cell.moving")
	page.hasText("#partition-note", "1 being copied")

	stopAtOnce(app)
	page.hasText("#verdict", "^No answer$")
}

// start runs a program, and returns what follows marker on its first line that has it.
func start(t *testing.T, marker, program string, args ...string) (*exec.Cmd, string) {
	command := exec.CommandContext(t.Context(), program, args...)
	output, err := command.StdoutPipe()
	require.NoError(t, err)
	command.Stderr = command.Stdout
	require.NoError(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if _, rest, found := strings.Cut(lines.Text(), marker); found {
			go func() {
				for lines.Scan() { // or its log would fill the pipe
				}
			}()
			return command, rest
		}
		t.Log(lines.Text())
	}
	require.FailNow(t, "it did not start", args)
	return nil, ""
}

func startApplication(t *testing.T) *grid.Node {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	addr := free.Addr().String()
	app, err := grid.Start(t.Context(), grid.Config{
		Name: "boxoffice", Addr: addr, Join: []string{addr}, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(func() { stopAtOnce(app) })
	return app
}

func stopAtOnce(app *grid.Node) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = app.Shutdown(ctx) // it says what it left undone
}

// keepBusy gives the dashboard maps, holds, a contended lock and steady calls.
func keepBusy(t *testing.T, app *grid.Node) {
	ctx := t.Context()
	for name, entries := range map[string]int{"sessions": 5000, "prices": 510, "rate-limits": 1200} {
		values := map[string]any{}
		for i := range entries {
			values[fmt.Sprint("user:", i)] = map[string]any{"visits": i}
		}
		require.NoError(t, app.Map(name).PutAll(ctx, values))
	}
	_, err := app.Holds("seats").Take(ctx, "alice", 5*time.Minute, "A7", "A8", "A9")
	require.NoError(t, err)
	_, err = app.Holds("seats").Take(ctx, "bob", 3*time.Minute, "C1", "C2")
	require.NoError(t, err)
	report := app.FencedLock("nightly-report")
	_, err = report.Lock(ctx, grid.Reentrant("worker-1"))
	require.NoError(t, err)
	for range 2 {
		go func() { _, _ = report.Lock(ctx) }()
	}
	go func() {
		for sessions := app.Map("sessions"); ctx.Err() == nil; time.Sleep(rand.N(50 * time.Millisecond)) {
			key := fmt.Sprint("user:", rand.N(5000))
			for range 20 {
				_, _ = sessions.Get(ctx, key) // calls fail while members are killed
			}
			for visits := range 5 {
				_ = sessions.Put(ctx, key, map[string]any{"visits": visits})
			}
			_, _ = app.Counter("visits").Add(ctx, 1)
		}
	}()
}
