package e2e

import (
	"cmp"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

// tier is a part of the cluster. A round has at most one fault in each, so two brokers never fail together.
type tier int

const (
	masterTier tier = iota // It comes first in a round, while masters are sure to run.
	nodeTier
	managerTier
	brokerTier
	nodeNetworkTier
	managerNetworkTier
)

// faultKind is one thing that can go wrong. apply returns what undoes it.
type faultKind struct {
	name  string
	tier  tier
	share int // How many there are in a full run.
	apply func(*round) (undo func())
}

var faultKinds = []faultKind{
	{"SIGKILL a master", masterTier, 10, func(r *round) func() { r.signalMaster(syscall.SIGKILL); return func() {} }},
	{"SIGSTOP a master", masterTier, 10, func(r *round) func() {
		master := r.signalMaster(syscall.SIGSTOP)
		return func() { _ = master.Signal(syscall.SIGCONT) } // It may have been replaced meanwhile.
	}},
	{"SIGKILL a node manager", nodeTier, 13, func(r *round) func() { return r.crash(r.nodes[r.node]) }},
	{"SIGSTOP a node manager", nodeTier, 11, func(r *round) func() { return freeze(r.nodes[r.node]) }},
	{"SIGKILL a manager", managerTier, 9, func(r *round) func() { return r.crash(r.managers[r.manager]) }},
	{"SIGKILL a manager and delete its projections", managerTier, 3, func(r *round) func() {
		restart := r.crash(r.managers[r.manager])
		require.NoError(r.t, os.RemoveAll(r.path(r.managers[r.manager].name, "projections")))
		return restart
	}},
	{"SIGSTOP a manager", managerTier, 10, func(r *round) func() { return freeze(r.managers[r.manager]) }},
	{"SIGKILL the log's broker", brokerTier, 3, func(r *round) func() {
		r.brokers[r.broker].Stop()
		return func() { r.brokers[r.broker].Start(r.t) }
	}},
	{"SIGSTOP the log's broker", brokerTier, 5, func(r *round) func() {
		r.brokers[r.broker].Signal(r.t, syscall.SIGSTOP)
		return func() { r.brokers[r.broker].Signal(r.t, syscall.SIGCONT) }
	}},
	{"cut a node off from the managers", nodeNetworkTier, 13, func(r *round) func() { return r.cut(r.nodes[r.random.IntN(len(r.nodes))].links...) }},
	{"cut every node off from a manager", nodeNetworkTier, 5, func(r *round) func() { return r.cut(linksTo(r.manager, r.nodes)...) }},
	{"cut a manager off from the brokers", managerNetworkTier, 9, func(r *round) func() { return r.cut(r.managers[r.manager].links...) }},
	{"cut every manager off from the log's broker", managerNetworkTier, 3, func(r *round) func() { return r.cut(linksTo(r.broker, r.managers)...) }},
}

// faultLengths lie on both sides of a takeover, of the wait for the log, and of the expiry.
var faultLengths = []time.Duration{300 * time.Millisecond, time.Second, 2500 * time.Millisecond, 4 * time.Second, 6 * time.Second, faultExpiry + 3*time.Second}

// round is some faults that overlap, and the daemons that they fall on.
type round struct {
	*faultCluster
	random                *rand.Rand
	node, manager, broker int
}

func (r *round) crash(d *daemon) (restart func()) {
	d.kill()
	return func() { d.process = r.start(d.args...) }
}

func freeze(d *daemon) (thaw func()) {
	d.signal(syscall.SIGSTOP)
	return func() { d.signal(syscall.SIGCONT) }
}

func (r *round) cut(links ...*link) (mend func()) {
	for _, l := range links {
		l.cut()
	}
	reset := r.random.IntN(3) == 0
	return func() {
		for _, l := range links {
			l.mend(reset)
		}
	}
}

func linksTo(target int, from []*daemon) (links []*link) {
	for _, d := range from {
		links = append(links, d.links[target])
	}
	return links
}

// containerPIDs returns the masters and the tasks that run in the sandbox.
func (s *sandbox) containerPIDs() (masters, tasks []int) {
	for _, pid := range s.processes() {
		if arguments, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline"); strings.Contains(string(arguments), "\x00shell-master\x00") {
			masters = append(masters, pid)
		} else if len(arguments) > 0 && !strings.HasPrefix(string(arguments), binary) && !strings.Contains(string(arguments), "\x00nm-supervisor\x00") {
			tasks = append(tasks, pid)
		}
	}
	return masters, tasks
}

func (r *round) signalMaster(signal syscall.Signal) (master *os.Process) {
	choice := r.random.Int()
	eventually(r.t, "a master runs", func() bool {
		masters, _ := r.containerPIDs()
		if len(masters) == 0 {
			return false
		}
		master, _ = os.FindProcess(masters[choice%len(masters)]) // It holds the process, and not its number.
		return master.Signal(signal) == nil
	})
	return master
}

// dealRounds shuffles the faults, and deals so many of them into rounds of up to four.
func dealRounds(random *rand.Rand, count int) (rounds [][]faultKind) {
	var deck []faultKind
	for len(deck) < count {
		for _, kind := range faultKinds {
			deck = append(deck, slices.Repeat([]faultKind{kind}, kind.share)...)
		}
	}
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	for _, kind := range deck[:count] {
		at := slices.IndexFunc(rounds, func(dealt []faultKind) bool {
			return len(dealt) < 4 && !slices.ContainsFunc(dealt, func(other faultKind) bool { return other.tier == kind.tier })
		})
		if at < 0 {
			at, rounds = len(rounds), append(rounds, nil)
		}
		rounds[at] = append(rounds[at], kind)
		slices.SortFunc(rounds[at], func(a, b faultKind) int { return cmp.Compare(a.tier, b.tier) })
	}
	return rounds
}

// play applies faults one shortly after another, and undoes each when its time is up.
func (f *faultCluster) play(random *rand.Rand, kinds []faultKind) {
	r := &round{faultCluster: f, random: random, node: random.IntN(len(f.nodes)), broker: f.awaitReplicas()}
	eventually(f.t, "a manager leads", func() bool { r.manager = f.leader(); return r.manager >= 0 })
	if random.IntN(5) == 0 {
		r.manager = (r.manager + 1) % len(f.managers)
	}
	type applied struct {
		until time.Time
		undo  func()
	}
	var faults []applied
	for _, kind := range kinds {
		outlast(f.t, time.Duration(random.IntN(300))*time.Millisecond)
		length := faultLengths[random.IntN(len(faultLengths))]
		undo := kind.apply(r)
		f.t.Logf("%s %s for %s (node %d, manager %d, broker %d)", time.Now().Format("15:04:05.000"), kind.name, length, r.node, r.manager, r.broker)
		faults = append(faults, applied{time.Now().Add(length), undo})
	}
	slices.SortFunc(faults, func(a, b applied) int { return a.until.Compare(b.until) })
	for _, fault := range faults {
		outlast(f.t, time.Until(fault.until))
		fault.undo()
	}
	for _, d := range slices.Concat(f.managers, f.nodes) {
		f.awaitDaemon(d)
	}
}

func numberFromEnv(t *testing.T, name string, fallback int) int {
	number, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(fallback)))
	require.NoError(t, err, name)
	return number
}

// The seed, CLEW_FAULT_SEED, decides the faults and their lengths, though not what each one interrupts.
// CLEW_FAULTS is their number.
func TestNothingIsLostOrRunTwiceUnderAHundredFaults(t *testing.T) {
	testpeer.Long(t)
	testpeer.Program(t, "bash")
	full := 0
	for _, kind := range faultKinds {
		full += kind.share
	}
	seed, count := numberFromEnv(t, "CLEW_FAULT_SEED", 1), numberFromEnv(t, "CLEW_FAULTS", full)
	t.Logf("CLEW_FAULT_SEED=%d CLEW_FAULTS=%d", seed, count)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	f := newFaultCluster(t)
	load := f.startLoad(t, uint64(seed))
	for _, kinds := range dealRounds(random, count) {
		load.awaitProgress()
		f.play(random, kinds)
	}
	load.awaitProgress()
	load.finish()
	for _, d := range slices.Concat(f.managers, f.nodes) {
		require.True(t, d.running(), "%s ended by itself", d.name)
	}
	load.check()
}
