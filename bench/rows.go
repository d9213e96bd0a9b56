package main

import (
	"slices"
	"strings"
)

// The systems, by the names that flags and tables use.
const (
	filbert      = "filbert"
	redisRueidis = "rueidis"
	redisGoRedis = "go-redis"
	etcdPeer     = "etcd"
)

func systemNames() string {
	return strings.Join([]string{filbert, redisRueidis, redisGoRedis, etcdPeer}, ",")
}

// variant is a system with one of its settings changed, or none.
type variant struct{ system, with string }

var (
	plain      = variant{system: filbert}
	withSecret = variant{filbert, "Secret"}
	withDisk   = variant{filbert, "DataDir"}
	pipelined  = variant{system: redisRueidis}
	pooled     = variant{system: redisGoRedis}
	etcdMemory = variant{system: etcdPeer}
	etcdDisk   = variant{etcdPeer, "fsync"}

	// variants is the order of a round, which keeps those that are compared close in time.
	variants = []variant{withSecret, plain, pipelined, pooled, etcdMemory, etcdDisk, withDisk}
)

func (v variant) String() string {
	name := map[string]string{filbert: "Filbert", redisRueidis: "Redis, rueidis", redisGoRedis: "Redis, go-redis", etcdPeer: "etcd"}[v.system]
	if v.with != "" {
		name += ", " + v.with
	}
	return name
}

// load is a workload with a number of callers. Rows that name the same load share its measurements.
type load struct {
	workload string
	callers  int
}

func (l load) job() Job {
	return Job{Workload: l.workload, Callers: l.callers, Keys: 30_000, Size: 100}
}

const manyCallers = 64 * applications

var (
	puts  = load{"put", manyCallers}
	gets  = load{"get", manyCallers}
	locks = load{"lock", manyCallers}
	rush  = load{"rush", 1700}
)

// row is one comparison: a variant of Filbert against some others.
type row struct {
	name, title string
	load        load
	subject     variant
	rivals      []rival
}

// rival is a variant with the goals against it, as ratios of the subject's figures to its own. 0 is no goal.
type rival struct {
	variant
	rate, holds float64 // at least
	p99         float64 // at most
}

var rows = []row{
	{"put", "put with a TTL", puts, plain, []rival{{variant: pipelined, rate: 2}, {variant: pooled}}},
	{"get", "get", gets, plain, []rival{{variant: pipelined, rate: 2}, {variant: pooled}}},
	{"lock", "lock + unlock", locks, plain, []rival{{variant: pipelined, rate: 2}, {variant: pooled}, {variant: etcdMemory, rate: 40}}},
	{"disk", "lock + unlock, on disk", locks, withDisk, []rival{{variant: etcdDisk, rate: 8}}},
	{"rush", "seat rush, tries", rush, plain, []rival{{variant: pipelined, rate: 2, holds: 1}, {variant: pooled}, {variant: etcdMemory}}},
	{"hot", "one hot lock", load{"hot", 48}, plain, []rival{{variant: pipelined, rate: 1, p99: 0.2}, {variant: pooled}, {variant: etcdMemory}}},
	{"one-put", "one caller: put", load{"put", 1}, plain, []rival{{variant: pipelined, rate: 0.75}, {variant: pooled}}},
	{"one-get", "one caller: get", load{"get", 1}, plain, []rival{{variant: pipelined, rate: 1}, {variant: pooled}}},
	{"one-lock", "one caller: lock + unlock", load{"lock", 1}, plain, []rival{{variant: pipelined}, {variant: pooled}, {variant: etcdMemory, rate: 8}}},
	{"secret-put", "put, encrypted", puts, withSecret, []rival{{variant: plain, rate: 0.8}}},
	{"secret-get", "get, encrypted", gets, withSecret, []rival{{variant: plain, rate: 0.8}}},
	{"secret-lock", "lock + unlock, encrypted", locks, withSecret, []rival{{variant: plain, rate: 0.8}}},
}

func (r row) variants() []variant {
	all := []variant{r.subject}
	for _, rival := range r.rivals {
		all = append(all, rival.variant)
	}
	return all
}

func rowsNamed(names []string) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !slices.Contains(names, r.name) })
}

func rowNames() string {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	return strings.Join(append(names, "memory", "gc", "idle"), ",")
}

// against gives the ratios of the subject's figures to the rival's, and the goals for them.
func (r rival) against(subject, own figures) (ratios, goals string) {
	ratio := subject.rate / own.rate
	ratioList, goalList := []string{times(ratio)}, []string(nil)
	if r.rate > 0 {
		goalList = append(goalList, verdict("at least "+times(r.rate), ratio >= r.rate))
	}
	if ratio := subject.holds / own.holds; r.holds > 0 {
		ratioList = append(ratioList, "holds "+times(ratio))
		goalList = append(goalList, verdict("holds at least "+times(r.holds), ratio >= r.holds))
	}
	if ratio := float64(subject.p99) / float64(own.p99); r.p99 > 0 {
		ratioList = append(ratioList, "p99 "+times(ratio))
		goalList = append(goalList, verdict("p99 at most "+times(r.p99), ratio <= r.p99))
	}
	return strings.Join(ratioList, "; "), strings.Join(goalList, "; ")
}

func verdict(goal string, met bool) string {
	if met {
		return goal + ": met"
	}
	return goal + ": MISSED"
}
