package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sync/errgroup"
)

const (
	entryTTL = time.Hour
	holdTTL  = 30 * time.Second // of a hold, and of a peer's lock
	seats    = 510
	party    = 3 // adjacent seats in one hold
)

// forever is the context of every timed call, since rueidis is at its fastest with one that cannot end.
var forever = context.Background()

// store is what the workloads need of a system.
type store interface {
	newLock(name, holder string) (lock, error)
	hold(holder string, seats []string) error // all or none; errRefused
	release(holder string, seats []string) error
}

// cache is the further need of the put and get workloads, in which etcd takes no part.
type cache interface {
	put(key, value string) error
	get(key string) (string, error)
}

// lock belongs to one caller. acquire waits; release fails unless the caller still had the lock.
type lock interface {
	acquire() error
	release() error
}

var errLost = errors.New("the holder no longer had what it released")

func (w *workload) prepare(s store, job Job) error {
	var newCaller func(id int) (*caller, error)
	switch job.Workload {
	case "fill":
		return fillCache(s.(cache), job)
	case "put":
		newCaller = putters(s.(cache), job)
	case "get":
		if err := fillCache(s.(cache), job); err != nil {
			return err
		}
		newCaller = getters(s.(cache), job)
	default:
		marks, err := openMarks(job)
		if err != nil {
			return err
		}
		newCaller = func(id int) (*caller, error) { return w.locker(s, marks, id, job.Workload == "hot") }
		if job.Workload == "rush" {
			newCaller = w.rushers(s, marks)
		}
	}
	return w.addCallers(job, newCaller)
}

func (w *workload) addCallers(job Job, newCaller func(id int) (*caller, error)) error {
	for id := job.Part; id < job.Callers; id += job.Parts {
		c, err := newCaller(id)
		if err != nil {
			return err
		}
		w.callers = append(w.callers, c)
	}
	return nil
}

func putters(c cache, job Job) func(int) (*caller, error) {
	keys, values := newKeys(job.Keys), newValues(job.Size, job.Seed)
	return func(id int) (*caller, error) {
		return &caller{
			call: func(n int) error {
				i := pick(id, n, job.Keys)
				return c.put(keys.at(i), values.of(i))
			},
			check: func(made int) error {
				for n := max(0, made-20); n < made; n++ {
					i := pick(id, n, job.Keys)
					if err := expect(c, keys.at(i), values.of(i)); err != nil {
						return err
					}
				}
				return nil
			},
		}, nil
	}
}

func getters(c cache, job Job) func(int) (*caller, error) {
	keys, values := newKeys(job.Keys), newValues(job.Size, job.Seed)
	return func(id int) (*caller, error) {
		return &caller{call: func(n int) error {
			i := pick(id, n, job.Keys)
			return expect(c, keys.at(i), values.of(i))
		}}, nil
	}
}

func expect(c cache, key, want string) error {
	got, err := c.get(key)
	if err == nil && got != want {
		return fmt.Errorf("%s is %.40q, not %.40q", key, got, want)
	}
	return err
}

func fillCache(c cache, job Job) error {
	values := newValues(job.Size, job.Seed)
	return inParallel(job, job.Keys, func(i int) error { return c.put(keyName(i), values.of(i)) })
}

// inParallel does this process's share of n steps.
func inParallel(job Job, n int, step func(i int) error) error {
	const workers = 128
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() error {
			for i := worker*job.Parts + job.Part; i < n; i += workers * job.Parts {
				if err := step(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (w *workload) locker(s store, marks marks, id int, hot bool) (*caller, error) {
	name := "lock:" + strconv.Itoa(id)
	if hot {
		name = "hot"
	}
	l, err := s.newLock(name, holderName(id))
	return &caller{call: func(int) error {
		err := l.acquire()
		if err != nil {
			return err
		}
		if hot {
			err = marks[:1].occupy(w.dwell)
		}
		return errors.Join(err, l.release())
	}}, err
}

func (w *workload) rushers(s store, marks marks) func(int) (*caller, error) {
	names := make([]string, seats)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return func(id int) (*caller, error) {
		holder := holderName(id)
		try := func(first int) error {
			wanted := names[first : first+party : first+party]
			if err := s.hold(holder, wanted); err != nil {
				return err
			}
			return errors.Join(marks[first:first+party].occupy(w.dwell), s.release(holder, wanted))
		}
		c := &caller{call: func(n int) error { return try(pick(id, n, seats-party+1)) }}
		if id < seats/party {
			c.check = func(int) error { return try(id * party) } // between them: every seat is free again
		}
		return c, nil
	}
}

func holderName(id int) string { return "user-" + strconv.Itoa(id) }

// marks are words of memory that all application processes share, one for each seat. They show two holders at once.
type marks []atomic.Int32

func openMarks(job Job) (marks, error) {
	file, err := os.OpenFile(filepath.Join(job.Dir, "marks"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	const size = seats * 4
	if err := file.Truncate(size); err != nil {
		return nil, err
	}
	memory, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*atomic.Int32)(unsafe.Pointer(&memory[0])), seats), nil
}

// occupy sits on the marks for a while, and fails if someone else is there.
func (m marks) occupy(dwell time.Duration) (err error) {
	for i := range m {
		if m[i].Add(1) != 1 {
			err = errors.New("two holders at once")
		}
	}
	time.Sleep(dwell)
	for i := range m {
		m[i].Add(-1)
	}
	return err
}

// pick is caller id's nth choice among count things: uniform, and the same when asked again.
func pick(id, n, count int) int {
	x := (uint64(id)<<32 + uint64(n) + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>29) * 0xbf58476d1ce4e5b9
	return int(x >> 32 * uint64(count) >> 32)
}

const keyLength = len("key:00000000")

func keyName(i int) string { return fmt.Sprintf("key:%08d", i) }

// keyTable is every key in one string, so that it gives the garbage collector no work.
type keyTable string

func newKeys(n int) keyTable {
	var all strings.Builder
	for i := range n {
		all.WriteString(keyName(i))
	}
	return keyTable(all.String())
}

func (k keyTable) at(i int) string { return string(k[i*keyLength : (i+1)*keyLength]) }

// valueTable has enough values to show a mix-up of keys, and few enough to stay in the processor's cache.
type valueTable [61]string

func newValues(size int, seed uint64) *valueTable {
	var values valueTable
	for i := range values {
		values[i] = textOf(fmt.Sprintf("%d/%x ", i, seed), size)
	}
	return &values
}

func (v *valueTable) of(key int) string { return v[key%len(v)] }

func textOf(pattern string, size int) string {
	return strings.Repeat(pattern, size/len(pattern)+1)[:size]
}
