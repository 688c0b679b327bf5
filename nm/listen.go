package nm

import (
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
)

// listen opens the port and settles the node's id, which may change only while
// the manager has nothing to hear under the old one.
func (n *Node) listen() (net.Listener, error) {
	bindHost, port, err := net.SplitHostPort(n.options.Listen)
	if err != nil {
		return nil, fmt.Errorf("%q is not an address such as 127.0.0.1:8042; correct --listen", n.options.Listen)
	}
	host := n.options.Host
	if host == "" && bindHost != "" && !net.ParseIP(bindHost).IsUnspecified() {
		host = bindHost
	} else if host == "" {
		if host, err = os.Hostname(); err != nil {
			return nil, err
		}
	}
	identity := n.store.Identity()
	former := net.JoinHostPort(identity.Host, strconv.Itoa(identity.Port))
	unsent, _ := n.store.Unsent(1, 0)
	bound := len(n.containers) > 0 || len(unsent) > 0

	address := n.options.Listen
	if port == "0" {
		address = net.JoinHostPort(bindHost, strconv.Itoa(identity.Port))
	}
	listener, err := rpc.Listen(address)
	if err != nil && address != n.options.Listen {
		if bound {
			return nil, fmt.Errorf("%s has containers to report as node %s, and that port is in use; stop what listens there", n.options.DataDir, former)
		}
		listener, err = rpc.Listen(n.options.Listen)
	}
	if err != nil {
		return nil, err
	}
	identity.Host, identity.Port = host, listener.Addr().(*net.TCPAddr).Port
	n.id = cluster.NodeID(net.JoinHostPort(identity.Host, strconv.Itoa(identity.Port)))
	switch {
	case n.ID() == former:
		return listener, nil
	case bound:
		err = fmt.Errorf("%s has containers to report as node %s; start it with that address, not %s", n.options.DataDir, former, n.id)
	default:
		if identity.NodeKey != nil {
			n.options.Logger.Warn("the node has a new id, so its earlier logs are out of the manager's reach", "was", former, "node", n.id)
		}
		identity.NodeKey, identity.Generation = nil, 0 // Both belong to an id.
		err = n.store.SetIdentity(identity)
	}
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}
