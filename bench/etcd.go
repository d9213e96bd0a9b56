package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/version"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

// findEtcd builds the server that go.mod pins, or finds it in Go's cache.
var findEtcd = sync.OnceValues(func() (string, error) {
	fmt.Fprintln(os.Stderr, "building etcd, which takes a minute or two the first time")
	cmd := exec.Command("go", "tool", "-n", "go.etcd.io/etcd/server/v3")
	cmd.Stderr = os.Stderr
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("building etcd needs Go, and bench/ as the current directory: %w", err)
	}
	return strings.TrimSpace(string(path)), nil
})

func startEtcd(ctx context.Context, c *cluster, fsync bool) error {
	program, err := findEtcd()
	if err != nil {
		return err
	}
	const members = 3
	addresses, err := freeAddresses(2 * members)
	if err != nil {
		return err
	}
	clients, peers := addresses[:members], addresses[members:]
	var founders []string
	for i, peer := range peers {
		founders = append(founders, fmt.Sprintf("m%d=http://%s", i, peer))
	}
	for i := range members {
		client, peer := "http://"+clients[i], "http://"+peers[i]
		err := c.startServer(program, fmt.Sprintf("--name=m%d", i), "--initial-cluster", strings.Join(founders, ","),
			"--listen-client-urls", client, "--advertise-client-urls", client,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
			"--log-level=error", fmt.Sprintf("--unsafe-no-fsync=%t", !fsync))
		if err != nil {
			return err
		}
	}
	c.version = "etcd " + version.Version // one go.mod pins the server and this package
	c.settle = func(ctx context.Context) error {
		return eventually(ctx, 30*time.Second, func(ctx context.Context) error {
			_, err := etcdMember(ctx, clients, true)
			return err
		})
	}
	if err := c.settle(ctx); err != nil {
		return err
	}
	return c.startApps(ctx, slices.Repeat([]Setup{{Client: "etcd", Addresses: clients}}, applications)...)
}

func newEtcdClient(addresses ...string) (*etcd.Client, error) {
	return etcd.New(etcd.Config{Endpoints: addresses, Logger: zap.NewNop()})
}

// etcdMember returns the address of the leader, or of a follower.
func etcdMember(ctx context.Context, addresses []string, leader bool) (string, error) {
	client, err := newEtcdClient(addresses...)
	if err != nil {
		return "", err
	}
	defer client.Close()
	for _, address := range addresses {
		status, err := client.Status(ctx, address)
		if err != nil {
			return "", err
		}
		if status.Leader != 0 && (status.Leader == status.Header.MemberId) == leader {
			return address, nil
		}
	}
	return "", errors.New("etcd has no leader")
}

type etcdStore struct {
	client  *etcd.Client
	session *concurrency.Session // one lease for all of a process's callers
	queued  bool
}

// dialEtcd goes straight to the leader, which is fastest, except for the lone caller, whose row says otherwise.
func dialEtcd(ctx context.Context, setup Setup, job Job) (store, error) {
	address, err := etcdMember(ctx, setup.Addresses, job.Callers > 1)
	if err != nil {
		return nil, err
	}
	client, err := newEtcdClient(address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = client.Close() })
	session, err := concurrency.NewSession(client)
	return &etcdStore{client, session, job.Workload == "hot"}, err
}

func (s *etcdStore) hold(holder string, keys []string) error {
	free, puts := make([]etcd.Cmp, len(keys)), make([]etcd.Op, len(keys))
	for i, key := range keys {
		free[i] = etcd.Compare(etcd.CreateRevision(key), "=", 0)
		puts[i] = etcd.OpPut(key, holder, etcd.WithLease(s.session.Lease()))
	}
	return s.transact(free, puts, errRefused)
}

func (s *etcdStore) release(holder string, keys []string) error {
	mine, deletes := make([]etcd.Cmp, len(keys)), make([]etcd.Op, len(keys))
	for i, key := range keys {
		mine[i], deletes[i] = etcd.Compare(etcd.Value(key), "=", holder), etcd.OpDelete(key)
	}
	return s.transact(mine, deletes, errLost)
}

func (s *etcdStore) transact(conditions []etcd.Cmp, changes []etcd.Op, otherwise error) error {
	answer, err := s.client.Txn(forever).If(conditions...).Then(changes...).Commit()
	if err == nil && !answer.Succeeded {
		return otherwise
	}
	return err
}

func (s *etcdStore) newLock(name, holder string) (lock, error) {
	if !s.queued {
		return &etcdLock{s, holder, []string{name}}, nil
	}
	session, err := concurrency.NewSession(s.client) // a Mutex tells its waiters apart by their leases
	return etcdMutex{concurrency.NewMutex(session, name)}, err
}

// etcdLock is for a name that nobody else wants: one transaction takes it, and one releases it.
type etcdLock struct {
	store  *etcdStore
	holder string
	name   []string
}

func (l *etcdLock) acquire() error {
	err := l.store.hold(l.holder, l.name)
	if errors.Is(err, errRefused) {
		return fmt.Errorf("%s was still locked", l.name[0])
	}
	return err
}

func (l *etcdLock) release() error { return l.store.release(l.holder, l.name) }

// etcdMutex is etcd's own queue of waiters.
type etcdMutex struct{ mutex *concurrency.Mutex }

func (m etcdMutex) acquire() error { return m.mutex.Lock(forever) }
func (m etcdMutex) release() error { return m.mutex.Unlock(forever) }
