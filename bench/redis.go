package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
)

// RedisTuning holds the settings whose best values depend on the machine. The defaults did best on two cores.
type RedisTuning struct {
	FlushDelay time.Duration `default:"20us" help:"rueidis: MaxFlushDelay, where there are many callers."`
	Multiplex  int           `default:"-1" help:"rueidis: PipelineMultiplex; 2^n connections, or -1 for one."`
	Pool       int           `default:"64" help:"go-redis: connections in each process."`
	Retry      time.Duration `default:"10ms" help:"The mean pause before a taken lock is tried again."`
	IOThreads  int           `default:"1" help:"The server's io-threads."`
}

func (t RedisTuning) retryPause() time.Duration { return rand.N(2*t.Retry + 1) }

func findRedis() (string, error) {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		return "", errors.New("redis-server is not on PATH. Install Redis 8.4 or later, for example with\n" +
			"  micromamba create -y -p ~/redis -c conda-forge redis-server && export PATH=~/redis/bin:$PATH\n" +
			"or leave it out with --systems filbert,etcd")
	}
	return program, nil
}

// startRedis starts a primary and its asynchronous replica, neither of which writes to disk.
func startRedis(ctx context.Context, c *cluster, client string, tuning RedisTuning) error {
	program, err := findRedis()
	if err != nil {
		return err
	}
	addresses, err := freeAddresses(2)
	if err != nil {
		return err
	}
	host, primaryPort, _ := net.SplitHostPort(addresses[0])
	_, replicaPort, _ := net.SplitHostPort(addresses[1])
	common := []string{"--bind", host, "--save", "", "--appendonly", "no", "--loglevel", "warning",
		"--repl-diskless-sync-delay", "0", "--client-output-buffer-limit", "replica 0 0 0"}
	primary := slices.Concat(common, []string{"--port", primaryPort, "--io-threads", strconv.Itoa(tuning.IOThreads)})
	replica := slices.Concat(common, []string{"--port", replicaPort, "--replicaof", host, primaryPort})
	if err := errors.Join(c.startServer(program, primary...), c.startServer(program, replica...)); err != nil {
		return err
	}
	c.settle = func(ctx context.Context) error {
		return eventually(ctx, 30*time.Second, func(ctx context.Context) (err error) {
			c.version, err = awaitReplica(ctx, addresses[0])
			return err
		})
	}
	if err := c.settle(ctx); err != nil {
		return err
	}
	setup := Setup{Client: client, Addresses: addresses[:1], Redis: tuning}
	return c.startApps(ctx, slices.Repeat([]Setup{setup}, applications)...)
}

// awaitReplica returns the server's version once the replica has everything written so far.
func awaitReplica(ctx context.Context, primary string) (string, error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{primary}, ForceSingleClient: true})
	if err != nil {
		return "", err
	}
	defer client.Close()
	answers := client.DoMulti(ctx, // WAIT covers only its own connection's writes, and those before them
		client.B().Incr().Key("settled").Build(),
		client.B().Wait().Numreplicas(1).Timeout(100).Build(),
		client.B().Info().Section("server").Build())
	replicas, waitErr := answers[1].AsInt64()
	info, infoErr := answers[2].ToString()
	if err := errors.Join(waitErr, infoErr); err != nil {
		return "", err
	}
	if replicas != 1 {
		return "", errors.New("the replica is behind")
	}
	return "Redis " + redisVersion.FindStringSubmatch(info)[1], nil
}

var redisVersion = regexp.MustCompile(`redis_version:(\S+)`)

const (
	unlockScript  = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`
	releaseScript = `
for _, holder in ipairs(redis.call('MGET', unpack(KEYS))) do
	if holder ~= ARGV[1] then return 0 end
end
return redis.call('DEL', unpack(KEYS))`
)

var holdMillis = strconv.FormatInt(holdTTL.Milliseconds(), 10)

// ifZero turns a command's answer of 0 into the error that it stands for.
func ifZero(meaning error) func(int64, error) error {
	return func(answer int64, err error) error {
		if err == nil && answer == 0 {
			return meaning
		}
		return err
	}
}

var held, released = ifZero(errRefused), ifZero(errLost)

type rueidisStore struct {
	rueidis.Client
	tuning             RedisTuning
	unlocker, releaser *rueidis.Lua
}

func dialRueidis(ctx context.Context, setup Setup, job Job) (store, error) {
	option := rueidis.ClientOption{InitAddress: setup.Addresses, ForceSingleClient: true, DisableCache: true,
		PipelineMultiplex: setup.Redis.Multiplex}
	// Where few calls are in flight, a delay only costs; and a lone caller does best on the unpipelined path.
	if job.Callers > 1 && job.Workload != "hot" {
		option.AlwaysPipelining, option.MaxFlushDelay = true, setup.Redis.FlushDelay
	}
	client, err := rueidis.NewClient(option)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, client.Close)
	return &rueidisStore{client, setup.Redis, rueidis.NewLuaScript(unlockScript), rueidis.NewLuaScript(releaseScript)}, nil
}

func (s *rueidisStore) put(key, value string) error {
	return s.Do(forever, s.B().Set().Key(key).Value(value).Ex(entryTTL).Build()).Error()
}

func (s *rueidisStore) get(key string) (string, error) {
	return s.Do(forever, s.B().Get().Key(key).Build()).ToString()
}

func (s *rueidisStore) hold(holder string, seats []string) error {
	command := s.B().Arbitrary("MSETEX", strconv.Itoa(len(seats)))
	for _, seat := range seats {
		command = command.Args(seat, holder)
	}
	return held(s.Do(forever, command.Args("NX", "PX", holdMillis).Build()).AsInt64())
}

func (s *rueidisStore) release(holder string, seats []string) error {
	return released(s.releaser.Exec(forever, s.Client, seats, []string{holder}).AsInt64())
}

func (s *rueidisStore) newLock(name, holder string) (lock, error) {
	return &rueidisLock{s, []string{name}, []string{holder}}, nil
}

type rueidisLock struct {
	store        *rueidisStore
	name, holder []string // one each, as the script takes them
}

func (l *rueidisLock) acquire() error {
	for s := l.store; ; time.Sleep(s.tuning.retryPause()) {
		err := s.Do(forever, s.B().Set().Key(l.name[0]).Value(l.holder[0]).Nx().Px(holdTTL).Build()).Error()
		if !rueidis.IsRedisNil(err) {
			return err
		}
	}
}

func (l *rueidisLock) release() error {
	return released(l.store.unlocker.Exec(forever, l.store.Client, l.name, l.holder).AsInt64())
}

type goRedisStore struct {
	client   *redis.Client
	tuning   RedisTuning
	locks    *redsync.Redsync
	releaser *redis.Script
}

func dialGoRedis(ctx context.Context, setup Setup) store {
	client := redis.NewClient(&redis.Options{Addr: setup.Addresses[0], PoolSize: setup.Redis.Pool})
	context.AfterFunc(ctx, func() { _ = client.Close() })
	return &goRedisStore{client, setup.Redis, redsync.New(goredis.NewPool(client)), redis.NewScript(releaseScript)}
}

func (s *goRedisStore) put(key, value string) error {
	return s.client.Set(forever, key, value, entryTTL).Err()
}

func (s *goRedisStore) get(key string) (string, error) { return s.client.Get(forever, key).Result() }

func (s *goRedisStore) hold(holder string, seats []string) error {
	command := append(make([]any, 0, 2*party+5), "MSETEX", len(seats))
	for _, seat := range seats {
		command = append(command, seat, holder)
	}
	return held(s.client.Do(forever, append(command, "NX", "PX", holdMillis)...).Int64())
}

func (s *goRedisStore) release(holder string, seats []string) error {
	return released(s.releaser.Run(forever, s.client, seats, holder).Int64())
}

func (s *goRedisStore) newLock(name, _ string) (lock, error) {
	return redsyncLock{s.locks.NewMutex(name, redsync.WithExpiry(holdTTL), redsync.WithTries(math.MaxInt),
		redsync.WithRetryDelayFunc(func(int) time.Duration { return s.tuning.retryPause() }))}, nil
}

type redsyncLock struct{ mutex *redsync.Mutex }

func (l redsyncLock) acquire() error { return l.mutex.Lock() }

func (l redsyncLock) release() error {
	if ok, err := l.mutex.Unlock(); !ok {
		return errors.Join(errLost, err)
	}
	return nil
}
