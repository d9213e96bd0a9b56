//go:build unix

package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/filbertgrid/filbert/internal/transport"
)

const scriptPatience = 30 * time.Second

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"filbert": main}) }

// TestScripts runs testdata/*.txtar. Each has the free addresses $A to $D and
// $WEB, $JOIN for the first three, and $FILBERT_ADDR set to $A.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true, Setup: setUp,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "start": start, "signal": sendSignal, "ends": ends,
			"await": await, "until": until, "fetch": fetch, "embed": embed,
		},
	})
}

// Ports come from below the range that outgoing connections use, so one that
// was free stays free.
var (
	firstPort  = 10_000 + rand.Int32N(200)*100
	portsTaken atomic.Int32
)

func freeAddr() (string, error) {
	for {
		addr := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(firstPort+portsTaken.Add(1)))
		tcp, udp, err := transport.OS{}.Listen(addr)
		if err == nil {
			return addr.String(), errors.Join(tcp.Close(), udp.Close())
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return "", err
		}
	}
}

type processes map[string]*exec.Cmd

func setUp(env *testscript.Env) error {
	for _, name := range []string{"A", "B", "C", "D", "WEB"} {
		addr, err := freeAddr()
		if err != nil {
			return err
		}
		env.Setenv(name, addr)
	}
	env.Setenv("JOIN", env.Getenv("A")+","+env.Getenv("B")+","+env.Getenv("C"))
	env.Setenv("FILBERT_ADDR", env.Getenv("A"))
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	env.Values["processes"] = processes{}
	return nil
}

func process(ts *testscript.TestScript, name string) *exec.Cmd {
	started, _ := ts.Value("processes").(processes)
	return started[name]
}

// exits STATUS PROGRAM ARGS... is exec for a program that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	checkStatus(ts, args[0], ts.Exec(args[1], args[2:]...))
}

func checkStatus(ts *testscript.TestScript, want string, err error) {
	got := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != want {
		ts.Fatalf("exit status %d, want %s", got, want)
	}
}

// start NAME ARGS... runs filbert in the background, writing to NAME.out.
func start(ts *testscript.TestScript, _ bool, args []string) {
	out, err := os.Create(ts.MkAbs(args[0] + ".out"))
	ts.Check(err)
	defer out.Close()
	command := exec.Command("filbert", args[1:]...)
	command.Dir, command.Stdout, command.Stderr = ts.MkAbs("."), out, out
	for _, name := range []string{"PATH", "GORACE", "GOCOVERDIR", "FILBERT_ADDR", "FILBERT_SECRET", "FILBERT_JOIN"} {
		if value := ts.Getenv(name); value != "" {
			command.Env = append(command.Env, name+"="+value)
		}
	}
	ts.Check(command.Start())
	started, _ := ts.Value("processes").(processes)
	started[args[0]] = command
	ts.Defer(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		ts.Logf("%s.out:\n%s", args[0], ts.ReadFile(args[0]+".out"))
	})
}

// signal TERM|KILL|STOP|CONT NAME...
func sendSignal(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]os.Signal{"TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL, "STOP": syscall.SIGSTOP, "CONT": syscall.SIGCONT}
	for _, name := range args[1:] {
		ts.Check(process(ts, name).Process.Signal(signals[args[0]]))
	}
}

// ends NAME STATUS waits for a started process. -1 is death by a signal.
func ends(ts *testscript.TestScript, _ bool, args []string) {
	command := process(ts, args[0])
	defer time.AfterFunc(scriptPatience, func() { _ = command.Process.Kill() }).Stop()
	checkStatus(ts, args[1], command.Wait())
}

func poll(ts *testscript.TestScript, pattern string, read func() string) {
	want := regexp.MustCompile("(?m)" + pattern)
	for deadline := time.Now().Add(scriptPatience); ; time.Sleep(25 * time.Millisecond) {
		if got := read(); want.MatchString(got) {
			return
		} else if time.Now().After(deadline) {
			ts.Fatalf("no match for %q in:\n%s", pattern, got)
		}
	}
}

// await PATTERN FILE waits for a file to match.
func await(ts *testscript.TestScript, _ bool, args []string) {
	poll(ts, args[0], func() string {
		content, _ := os.ReadFile(ts.MkAbs(args[1]))
		return string(content)
	})
}

// until PATTERN PROGRAM ARGS... repeats a program until its output matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	poll(ts, args[0], func() string {
		_ = ts.Exec(args[1], args[2:]...)
		return ts.ReadFile("stdout") + ts.ReadFile("stderr")
	})
}

// fetch STATUS PATH [HEADER:VALUE...] gets a page from $WEB into stdout.
func fetch(ts *testscript.TestScript, _ bool, args []string) {
	request, err := http.NewRequest(http.MethodGet, "http://"+ts.Getenv("WEB")+args[1], nil)
	ts.Check(err)
	for _, header := range args[2:] {
		name, value, _ := strings.Cut(header, ":")
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	response, err := http.DefaultClient.Do(request)
	ts.Check(err)
	defer response.Body.Close()
	_, err = io.Copy(ts.Stdout(), response.Body)
	ts.Check(err)
	if fmt.Sprint(response.StatusCode) != args[0] {
		ts.Fatalf("status %s, want %s", response.Status, args[0])
	}
}
