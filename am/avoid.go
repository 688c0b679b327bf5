package am

import (
	"time"

	"github.com/clew/clew/internal/cluster"
)

const (
	defaultFirstPause = 250 * time.Millisecond
	maxDoublings      = 7
)

// avoided holds the nodes that Avoid was told of. The master's lock guards it.
type avoided struct {
	pauses map[string]int  // In a row, by node id.
	hosts  map[string]bool // Those that are blacklisted now.
	// fruitless counts the pauses of all nodes since a task last ran to an end.
	fruitless int
}

// Avoid keeps a master from spinning on a node that takes no launch. It blacklists the node's host for
// a pause that doubles each time, up to 128 times Options.FirstPause: never for good, since the host may
// be the only one. It returns how many pauses that node has had since any task ran to an end. The
// first eight take a minute.
func (m *Master) Avoid(nodeID string) (pauses int) {
	host := cluster.NodeID(nodeID).Host()
	m.mu.Lock()
	defer m.mu.Unlock()
	a := &m.avoided
	if a.pauses == nil {
		a.pauses, a.hosts = map[string]int{}, map[string]bool{}
	}
	if !a.hosts[host] { // Otherwise it was granted before the pause.
		time.AfterFunc(m.options.FirstPause<<min(a.pauses[nodeID], maxDoublings), func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(a.hosts, host)
			m.sendBlacklisted(host)
		})
		a.hosts[host] = true
		a.pauses[nodeID]++
		a.fruitless++
		m.sendBlacklisted(host)
	}
	return min(a.pauses[nodeID], a.fruitless)
}

func (a *avoided) note(ended Ended) {
	if !ended.NeverRan() && (ended.Succeeded() || ended.Failed()) {
		delete(a.pauses, ended.NodeID)
		a.fruitless = 0
	}
}
