package main

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/filbertgrid/filbert/grid"
)

// breadthCall is a public call, with whatever others it needs in order to be made again.
type breadthCall[V comparable] struct {
	name   string
	traits traits
	before func(*actor[V]) error // optional, and not timed
	do     func(*actor[V]) error
}

type traits int

const (
	valueless traits = 1 << iota // the map's values have no bearing on it
	alone                        // it has one caller
	once                         // it cannot be repeated
	command                      // it runs the command line
)

func (c breadthCall[V]) has(t traits) bool { return c.traits&t != 0 }

func (c breadthCall[V]) title() string {
	if c.has(alone) {
		return c.name + " (one caller)"
	}
	return c.name
}

// breadthCalls are in the order in which they run.
func breadthCalls[V comparable]() []breadthCall[V] {
	return slices.Concat(mapCalls[V](), listenerCalls[V](), lockCalls[V](), counterCalls[V](), holdCalls[V](), operatorCalls[V](),
		[]breadthCall[V]{{"Map.Clear", alone | once, nil, func(a *actor[V]) error {
			return cmp.Or(a.entries.Clear(a.ctx), is(0)(a.entries.Len(a.ctx)))
		}}})
}

func mapCalls[V comparable]() []breadthCall[V] {
	return []breadthCall[V]{
		{"Map.Get", 0, nil, func(a *actor[V]) error { return a.intact(a.entries.Get(a.ctx, a.key())) }},
		{"Map.Get, untyped", 0, nil, func(a *actor[V]) error { return errorOf(a.Map(entriesMap).Get(a.ctx, a.key())) }},
		{"Map.Entry", 0, nil, func(a *actor[V]) error {
			entry, err := a.entries.Entry(a.ctx, a.key())
			return a.intact(entry.Value, err)
		}},
		{"Map.Put", 0, nil, func(a *actor[V]) error { return a.entries.Put(a.ctx, a.key(), a.value) }},
		{"Map.PutTTL", 0, nil, func(a *actor[V]) error { return a.entries.PutTTL(a.ctx, a.key(), a.value, entryTTL) }},
		{"Map.SetTTL", 0, nil, func(a *actor[V]) error { return a.entries.SetTTL(a.ctx, a.key(), entryTTL) }},
		{"Map.Put IfAbsent + Remove", 0, nil, func(a *actor[V]) error {
			return cmp.Or(a.own.Put(a.ctx, a.name, a.value, grid.IfAbsent()), is(true)(a.own.Remove(a.ctx, a.name)))
		}},
		{"Map.Entry + Put IfVersion", 0, (*actor[V]).putOwn, func(a *actor[V]) error {
			entry, err := a.own.Entry(a.ctx, a.name)
			return cmp.Or(err, a.own.Put(a.ctx, a.name, a.value, grid.IfVersion(entry.Version)))
		}},
		{"Map.Put + Entry + RemoveVersion", 0, nil, func(a *actor[V]) error {
			putErr := a.putOwn()
			entry, err := a.own.Entry(a.ctx, a.name)
			return cmp.Or(putErr, err, a.own.RemoveVersion(a.ctx, a.name, entry.Version))
		}},
		{"Map.Update", 0, nil, func(a *actor[V]) error {
			return a.intact(a.entries.Update(a.ctx, a.key(), func(old V, _ bool) (V, error) { return old, nil }))
		}},
		{"Map.Incr", valueless, nil, func(a *actor[V]) error {
			return is(int64(a.n + 1))(a.Map("counts").Incr(a.ctx, a.name, 1))
		}},
		{"Map.GetAll of 16", 0, nil, func(a *actor[V]) error {
			keys := a.someKeys()
			found, err := a.entries.GetAll(a.ctx, keys...)
			return is(len(keys))(len(found), err)
		}},
		{"Map.PutAll of 16", 0, nil, func(a *actor[V]) error {
			entries := make(map[string]V, 16)
			for _, key := range a.someKeys() {
				entries[key] = a.value
			}
			return a.entries.PutAll(a.ctx, entries)
		}},
		{"Map.GetOrLoad, hit", 0, nil, func(a *actor[V]) error {
			return a.intact(a.entries.GetOrLoad(a.ctx, a.key(), entryTTL, func(context.Context) (none V, _ error) { return none, nil }))
		}},
		{"Map.GetOrLoad, miss + Remove", 0, nil, func(a *actor[V]) error {
			value, err := a.own.GetOrLoad(a.ctx, a.name, entryTTL, func(context.Context) (V, error) { return a.value, nil })
			return cmp.Or(a.intact(value, err), is(true)(a.own.Remove(a.ctx, a.name)))
		}},
		{"Map.Len", alone, nil, func(a *actor[V]) error { return is(a.Keys)(a.entries.Len(a.ctx)) }},
		{"Map.Scan of all", alone, nil, func(a *actor[V]) error { return is(a.Keys)(a.scan("")) }},
		{"Map.Scan of 100 by prefix", alone, nil, func(a *actor[V]) error { return is(min(100, a.Keys))(a.scan(firstHundred)) }},
	}
}

// firstHundred is the prefix of the first hundred keys.
var firstHundred = keyName(0)[:keyLength-2]

func (a *actor[V]) scan(prefix string) (n int, _ error) {
	for entry, err := range a.entries.Scan(a.ctx, prefix) {
		if err := a.intact(entry.Value, err); err != nil {
			return n, err
		}
		n++
	}
	return n, nil
}

func listenerCalls[V comparable]() []breadthCall[V] {
	listen := func(kinds ...grid.EventKind) func(*actor[V]) error {
		return func(a *actor[V]) error {
			return errorOf(a.own.Listen(a.ctx, a.hear, grid.Prefix(a.name), grid.Kinds(kinds...)))
		}
	}
	consume := func(a *actor[V]) error {
		return errorOf(a.own.Consume(a.ctx, a.name, func(_ context.Context, e grid.Event[V]) error { a.hear(e); return nil }))
	}
	putAndWait := func(a *actor[V]) error { return a.awaitEvent(a.putOwn()) }
	return []breadthCall[V]{
		{"Map.Listen + Close", alone | valueless, nil, func(a *actor[V]) error {
			subscription, err := a.own.Listen(a.ctx, a.hear)
			if err != nil {
				return err
			}
			return subscription.Close()
		}},
		{"Map.Listen, through all Existing", alone, nil, func(a *actor[V]) error {
			ctx, stop := context.WithCancel(a.ctx)
			defer stop()
			seen := 0
			return a.awaitEvent(errorOf(a.entries.Listen(ctx, func(e grid.Event[V]) {
				if seen++; seen == a.Keys {
					a.hear(e)
				}
			}, grid.Existing())))
		}},
		{"Map.Put, until Listen has it", alone, listen(grid.Added, grid.Updated), putAndWait},
		{"Map.Put, until Consume has it", alone, consume, putAndWait},
		{"Map.PutTTL 1 ms, until Expired", alone, listen(grid.Expired), func(a *actor[V]) error {
			return a.awaitEvent(a.own.PutTTL(a.ctx, a.name, a.value, time.Millisecond))
		}},
	}
}

func lockCalls[V comparable]() []breadthCall[V] {
	return []breadthCall[V]{
		{"Lock + Unlock", valueless, nil, func(a *actor[V]) error { return a.unlock(a.FencedLock(a.name).Lock(a.ctx)) }},
		{"Lock.TryLock + Unlock", valueless, nil, func(a *actor[V]) error { return a.unlock(a.FencedLock(a.name).TryLock(a.ctx)) }},
		{"Lock ExpireAfter + Unlock by fence", valueless, nil, func(a *actor[V]) error {
			if err := a.lockOwn(); err != nil {
				return err
			}
			return a.FencedLock(a.name).Unlock(a.ctx, a.lease.Fence())
		}},
		{"Lock Reentrant + Unlock", valueless, nil, func(a *actor[V]) error {
			return a.unlock(a.FencedLock(a.name).Lock(a.ctx, grid.Reentrant(a.name)))
		}},
		{"Lock.Do", valueless, nil, func(a *actor[V]) error {
			return a.FencedLock(a.name).Do(a.ctx, func(ctx context.Context, _ grid.Fence) error { return ctx.Err() })
		}},
		{"Lock.Info", valueless, (*actor[V]).lockOwn, func(a *actor[V]) error {
			info, err := a.FencedLock(a.name).Info(a.ctx)
			return is(a.lease.Fence())(info.Fence, err)
		}},
		{"Lease.Extend", valueless, (*actor[V]).lockOwn, func(a *actor[V]) error { return a.lease.Extend(a.ctx, holdTTL) }},
		{"Lock + PutTTL Releases + Remove", 0, nil, func(a *actor[V]) error {
			if err := a.lockOwn(); err != nil {
				return err
			}
			return cmp.Or(a.own.PutTTL(a.ctx, a.name, a.value, holdTTL, grid.Releases(a.lease)), is(true)(a.own.Remove(a.ctx, a.name)))
		}},
		{"MultiLock of 4 + Unlock", valueless, nil, func(a *actor[V]) error { return a.unlock(a.MultiLock(a.mine...).Lock(a.ctx)) }},
		{"RWLock.Lock + Unlock", valueless, nil, func(a *actor[V]) error { return a.unlock(a.RWLock(a.name).Lock(a.ctx)) }},
		{"RWLock.RLock, shared + Unlock", valueless, nil, func(a *actor[V]) error { return a.unlock(a.RWLock("read").RLock(a.ctx)) }},
		{"RWLock.TryRLock + Upgrade + Unlock", valueless, nil, func(a *actor[V]) error {
			reader, err := a.RWLock(a.name).TryRLock(a.ctx)
			if err != nil {
				return err
			}
			return a.unlock(a.RWLock(a.name).Upgrade(a.ctx, reader))
		}},
		{"Semaphore.Acquire, 1 of 8 + Unlock", valueless, nil, func(a *actor[V]) error {
			return a.unlock(a.Semaphore("pool", 8).Acquire(a.ctx, 1))
		}},
		{"Semaphore.TryAcquire + Unlock", valueless, nil, func(a *actor[V]) error {
			return a.unlock(a.Semaphore(a.name, 8).TryAcquire(a.ctx, 1))
		}},
	}
}

func counterCalls[V comparable]() []breadthCall[V] {
	stock := (*actor[V]).stock
	return []breadthCall[V]{
		{"Counter.Init + Delete", valueless, nil, func(a *actor[V]) error {
			return cmp.Or(is(true)(a.Counter(a.name).Init(a.ctx, 1)), a.Counter(a.name).Delete(a.ctx))
		}},
		{"Counter.Set", valueless, nil, stock},
		{"Counter.Get", valueless, stock, func(a *actor[V]) error { return is[int64](plenty)(a.Counter(a.name).Get(a.ctx)) }},
		{"Counter.Add", valueless, stock, func(a *actor[V]) error {
			return is(plenty + int64(a.n+1))(a.Counter(a.name).Add(a.ctx, 1))
		}},
		{"Counter.Take", valueless, stock, func(a *actor[V]) error {
			return is(plenty - int64(a.n+1))(a.Counter(a.name).Take(a.ctx, 1))
		}},
		{"Counter.TakeOnce", valueless, stock, func(a *actor[V]) error {
			return is(plenty - int64(a.n+1))(a.Counter(a.name).TakeOnce(a.ctx, strconv.Itoa(a.n), 1))
		}},
		{"Counter.CompareAndSet", valueless, stock, func(a *actor[V]) error {
			return is(true)(a.Counter(a.name).CompareAndSet(a.ctx, plenty+int64(a.n), plenty+int64(a.n+1)))
		}},
	}
}

func holdCalls[V comparable]() []breadthCall[V] {
	take := (*actor[V]).takeSeats
	return []breadthCall[V]{
		{"Holds.Take + Release", valueless, nil, func(a *actor[V]) error {
			return cmp.Or(take(a), a.seats.Release(a.ctx, a.name, a.mine[:party]...))
		}},
		{"Holds.Take + Release of all", valueless, nil, func(a *actor[V]) error { return cmp.Or(take(a), a.seats.Release(a.ctx, a.name)) }},
		{"Holds.Take + Confirm", valueless, nil, func(a *actor[V]) error {
			return cmp.Or(take(a), a.seats.Confirm(a.ctx, a.name, a.mine[:party], 0, func(context.Context, grid.Hold) error { return nil }))
		}},
		{"Holds.Extend", valueless, take, func(a *actor[V]) error {
			return errorOf(a.seats.Extend(a.ctx, a.name, entryTTL, a.mine[:party]...))
		}},
		{"Holds.Replace", valueless, take, func(a *actor[V]) error {
			return errorOf(a.seats.Replace(a.ctx, a.name, entryTTL, a.mine[(a.n+1)%2:][:party]...))
		}},
		{"Holds.Of", valueless, take, func(a *actor[V]) error {
			holds, err := a.seats.Of(a.ctx, a.name)
			return is(1)(len(holds), err)
		}},
	}
}

func operatorCalls[V comparable]() []breadthCall[V] {
	run := func(verb string, args ...string) func(*actor[V]) error {
		return func(a *actor[V]) error { return a.runCommand("", verb, args...) }
	}
	return []breadthCall[V]{
		{"Node.Ready + Healthy", alone | valueless, nil, func(a *actor[V]) error { return cmp.Or(a.Ready(a.ctx), a.Healthy()) }},
		{"Node.Stats", alone | valueless, nil, func(a *actor[V]) error { return is(a.Members)(a.Stats().Members, nil) }},
		{"Node.Status", alone | valueless, nil, func(a *actor[V]) error {
			status, err := a.Status(a.ctx)
			return is(a.Members)(len(status.Members), err)
		}},
		{"filbert status", command | alone | valueless, nil, run("status")},
		{"filbert maps", command | alone | valueless, nil, run("maps")},
		{"filbert locks", command | alone | valueless, nil, run("locks")},
		{"filbert lock -- true", command | alone | valueless, nil, run("lock", "nightly", "--", "true")},
		{"filbert get", command | alone, nil, run("get", entriesMap, keyName(0))},
		{"filbert scan", command | alone, nil, run("scan", entriesMap)},
		{"filbert put + remove", command | alone, nil, func(a *actor[V]) error {
			return cmp.Or(a.runCommand(textOf("filbert ", a.Size), "put", "typed", "key", "-"), a.runCommand("", "remove", "typed", "key"))
		}},
	}
}
