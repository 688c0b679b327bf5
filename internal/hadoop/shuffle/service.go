package shuffle

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/http"
	"strings"

	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/rpc"
)

// Options say where Java's reducers are sent. Whatever they say, the node's own port serves the shuffle too.
type Options struct {
	// Port is one for the shuffle alone. With 0 they use the node's, or any free one if that speaks TLS and they do not.
	Port int
	// TLS says that they speak it. They are then sent to the node's port.
	TLS bool
}

// Attach is an adapter.NodeAdapter. Options that cannot be met are logged, since other jobs can run all the same.
func (o Options) Attach(node adapter.Node) error {
	h, info := newHandler(node, node.Logger()), node.Info()
	node.Handle("GET "+route, h)
	port, secure := info.Address.Port, strings.HasPrefix(info.URL, "https:")
	if o.TLS && !secure {
		node.Logger().Error("Java's reducers cannot reach this node: mapreduce.shuffle.ssl.enabled is set, and it has no certificate; give it one with --tls-cert")
	}
	if !o.TLS && (secure || o.Port != 0 && o.Port != port) {
		address := *info.Address
		address.Port = o.Port
		listener, err := net.ListenTCP("tcp", &address)
		if err == nil {
			port = listener.Addr().(*net.TCPAddr).Port
			node.Go(func(ctx context.Context) { h.serve(ctx, listener) })
		} else if secure {
			node.Logger().Error("Java's reducers cannot reach this node; set mapreduce.shuffle.port to a free port", "error", err)
		} else { // Masters learn the port from the node.
			node.Logger().Warn("cannot open mapreduce.shuffle.port, so reducers are sent to the node's own", "error", err)
		}
	}
	node.AddService(Service, adapter.NodeService{
		MetaData: binary.BigEndian.AppendUint32(nil, uint32(port)),
		Check: func(data []byte) error {
			_, err := keyOf(data)
			return err
		},
	})
	return nil
}

func (h *handler) serve(ctx context.Context, listener net.Listener) {
	mux := http.NewServeMux()
	mux.Handle("GET "+route, h)
	server := rpc.NewServer(mux)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		h.logger.Error("the shuffle's port has closed", "error", err)
	}
}
