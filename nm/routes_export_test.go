package nm

import "github.com/clew/clew/internal/rpc"

// Routes lists what the node mounts.
func (n *Node) Routes() []string { return n.routes().(*rpc.Mux).Routes() }
