package nm

// Routes lists what the node mounts.
func (n *Node) Routes() []string { return n.mux.Routes() }
