package main

import (
	"context"
	"fmt"
	"net/rpc"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"time"
)

// appMode is the application process. It ends when its input does.
type appMode struct{}

func (appMode) Run() error {
	server := rpc.NewServer()
	if err := server.Register(new(App)); err != nil {
		return err
	}
	server.ServeConn(duplex{os.Stdin, os.Stdout})
	return nil
}

// App is what an application process does on request. Its methods have the shape that net/rpc needs.
type App struct {
	setup  Setup
	member *member // nil for a client of a peer
	stage  stage   // for the breadth calls
	work   *workload
	endJob context.CancelFunc
}

// None stands for no argument or no answer.
type None struct{}

// Setup says what an application talks to.
type Setup struct {
	Client    string   // filbert, rueidis, go-redis or etcd
	Addresses []string // of the servers, or the members to join
	Member    MemberSetup
	Redis     RedisTuning
}

// Job is one workload at one size.
type Job struct {
	Workload string
	Callers  int // in all processes together
	Keys     int
	Size     int    // of a value
	Shape    *Shape // set if Workload names one of the breadth calls
	Program  string // the filbert command, for those calls
	Dir      string // for files that the processes share
	Seed     uint64 // differs from job to job, so that one job's writes cannot pass for another's

	Part, Parts int // this process's place among those that run it
}

func (j Job) shared(parts int) func(part int) Job {
	j.Parts, j.Seed = parts, uint64(time.Now().UnixNano())
	return func(part int) Job {
		mine := j
		mine.Part = part
		return mine
	}
}

// Spell is one timed stretch of a job.
type Spell struct {
	Duration time.Duration
	Dwell    time.Duration // how long a holder keeps its lock or seats
	Profile  string
}

// Open starts the embedded member, if there is to be one.
func (a *App) Open(setup Setup, _ *None) (err error) {
	a.setup, a.endJob = setup, func() {}
	if setup.Client == "filbert" {
		a.member, err = startMember(setup)
	}
	return err
}

// Prepare ends the previous job, and does all of the next that is not to be timed.
func (a *App) Prepare(job Job, _ *None) error {
	a.endJob()
	var ctx context.Context
	ctx, a.endJob = context.WithCancel(context.Background())
	a.work = new(workload)
	if job.Shape != nil {
		return a.work.addCallers(job, func(id int) (*caller, error) { return a.stage.newCaller(ctx, job, id) })
	}
	s, err := a.connect(ctx, job)
	if err != nil {
		return err
	}
	return a.work.prepare(s, job)
}

// connect gives each job a client of its own, set up for its number of callers and closed when ctx ends.
func (a *App) connect(ctx context.Context, job Job) (store, error) {
	switch a.setup.Client {
	case "rueidis":
		return dialRueidis(ctx, a.setup, job)
	case "go-redis":
		return dialGoRedis(ctx, a.setup), nil
	case "etcd":
		return dialEtcd(ctx, a.setup, job)
	default:
		return newFilbertStore(a.member), nil
	}
}

// Run times the prepared job.
func (a *App) Run(spell Spell, tally *Tally) error {
	if spell.Profile != "" {
		if err := os.MkdirAll(filepath.Dir(spell.Profile), 0o755); err != nil {
			return err
		}
		file, err := os.Create(fmt.Sprintf("%s.%d.pprof", spell.Profile, os.Getpid()))
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	*tally = a.work.run(spell)
	return nil
}

// Halt ends Run before its time.
func (a *App) Halt(None, *None) error { //nolint:unparam // net/rpc needs the error
	a.work.halted.Store(true)
	return nil
}

// Verify checks what the job left behind, once it has ended in every process.
func (a *App) Verify(_ None, failures *Failures) error { //nolint:unparam // net/rpc needs the error
	*failures = a.work.verify()
	return nil
}

// Collect answers how long a garbage collection takes, and then gives free memory back to the system.
func (a *App) Collect(_ None, took *time.Duration) error { //nolint:unparam // net/rpc needs the error
	cycles := make([]time.Duration, 21)
	for i := range cycles {
		start := time.Now()
		runtime.GC()
		cycles[i] = time.Since(start)
	}
	*took = median(cycles)
	debug.FreeOSMemory()
	return nil
}
