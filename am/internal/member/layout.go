package member

import (
	"net"
	"strconv"
	"strings"

	"github.com/clew/clew/internal/cluster"
)

// Layout is where a gang's members are. A master saves it, so its fields can be added to but never changed.
type Layout struct {
	Try   int      `json:"try"`
	Nodes []Node   `json:"nodes"` // Each has the ranks after those of the one before.
	Ports []uint16 `json:"ports"` // By rank.
	// HubPort is where rank 0 gathers the ranks of an MPI job, each of which shows the Secret.
	HubPort uint16 `json:"hubPort,omitempty"`
	Secret  string `json:"secret"`
}

// Node is a node, and how many members it has.
type Node struct {
	ID    cluster.NodeID `json:"id"`
	Ranks int            `json:"n"`
}

// Add puts the next rank on a node.
func (l *Layout) Add(nodeID string) {
	if len(l.Nodes) == 0 || l.Nodes[len(l.Nodes)-1].ID != cluster.NodeID(nodeID) {
		l.Nodes = append(l.Nodes, Node{ID: cluster.NodeID(nodeID)})
	}
	l.Nodes[len(l.Nodes)-1].Ranks++
}

const (
	peersVariable = "CLEW_GANG_PEERS"
	// maxPeersBytes keeps that variable under Linux's limit of 128 KiB for one.
	maxPeersBytes = 127 << 10
)

func address(node Node, port uint16) string {
	return net.JoinHostPort(node.ID.Host(), strconv.Itoa(int(port)))
}

// peers returns each rank's host and port.
func (l *Layout) peers() (all []string) {
	for _, node := range l.Nodes {
		for range node.Ranks {
			all = append(all, address(node, l.Ports[len(all)]))
		}
	}
	return all
}

// variables are what a rank's program is told.
func (l *Layout) variables(rank int, peersFile string) map[string]string {
	node, local := 0, rank
	for ; local >= l.Nodes[node].Ranks; node++ {
		local -= l.Nodes[node].Ranks
	}
	number := strconv.Itoa
	all := map[string]string{
		"RANK": number(rank), "WORLD_SIZE": number(len(l.Ports)),
		"LOCAL_RANK": number(local), "LOCAL_WORLD_SIZE": number(l.Nodes[node].Ranks),
		"GROUP_RANK": number(node), "GROUP_WORLD_SIZE": number(len(l.Nodes)),
		"MASTER_ADDR": l.Nodes[0].ID.Host(), "MASTER_PORT": number(int(l.Ports[0])),
		"CLEW_GANG_PORT": number(int(l.Ports[rank])), "CLEW_GANG_TRY": number(l.Try), "CLEW_GANG_PEERS_FILE": peersFile,
	}
	if peers := strings.Join(l.peers(), ","); len(peers) <= maxPeersBytes {
		all[peersVariable] = peers
	}
	return all
}

// Sets reports whether members set a variable for their programs.
func Sets(name string, mpi bool) bool {
	alone := Layout{Nodes: []Node{{Ranks: 1}}, Ports: []uint16{0}}
	_, ofGang := alone.variables(0, "")[name]
	_, ofMPI := pmiVariables(0, 1)[name]
	return ofGang || mpi && ofMPI
}
