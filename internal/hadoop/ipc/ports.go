package ipc

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"

	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
)

// ownEntry finds this manager among those of the configuration: by its id or else, as YARN does, by
// which of them is on this machine. Of several that are, it is the one with this manager's web port.
func (m manager) ownEntry(hadoop config.Hadoop) config.HadoopManager {
	entries := slices.Clone(hadoop.Managers)
	narrow := func(keep func(config.HadoopManager) bool) {
		if len(entries) > 1 {
			entries = slices.DeleteFunc(entries, func(entry config.HadoopManager) bool { return !keep(entry) })
		}
	}
	own, _ := url.Parse(m.URL) // The manager made it.
	narrow(func(entry config.HadoopManager) bool { return hadoop.Own == "" || entry.ID == hadoop.Own })
	narrow(func(entry config.HadoopManager) bool { return isLocal(entry.Web) })
	narrow(func(entry config.HadoopManager) bool {
		_, port, _ := net.SplitHostPort(entry.Web)
		return port == own.Port()
	})
	narrow(func(entry config.HadoopManager) bool { return entry.Web == own.Host })
	if len(entries) != 1 {
		m.Logger.Warn("Hadoop's ports stay shut, as it is unclear which manager this is; set yarn.resourcemanager.ha.id")
		return config.HadoopManager{}
	}
	return entries[0]
}

func isLocal(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	probe, err := net.ListenPacket("udp", net.JoinHostPort(host, "0"))
	if err == nil {
		_ = probe.Close()
	}
	return err == nil
}

// open serves one port, if the configuration names it. The manager starts without one that it cannot
// open, since it may run on files of YARN's whose addresses no client uses.
func (m manager) open(port config.HadoopPort, server *hrpc.Server) {
	if port.Listen == "" {
		return
	}
	listener, err := m.listen(port)
	if err != nil {
		level := slog.LevelError
		if port.Implied {
			level = slog.LevelWarn
		}
		m.Logger.Log(context.Background(), level, "one of Hadoop's ports stays shut", "error", err)
		return
	}
	m.Logger.Info("serving Hadoop's RPC", "key", port.Key, "address", listener.Addr().String())
	m.Go(func(ctx context.Context) error {
		server.Serve(ctx, listener)
		return nil
	})
}

func (m manager) listen(port config.HadoopPort) (listener net.Listener, _ error) {
	address, err := net.ResolveTCPAddr("tcp", port.Listen)
	if err == nil && m.SimpleAuth && !m.AllowInsecure && !address.IP.IsLoopback() {
		return nil, fmt.Errorf("with --auth simple, anyone who reaches %s (%s) can run commands on every node; "+
			"name a loopback address, use --auth token, or add --allow-insecure", port.Listen, port.Key)
	} else if err == nil {
		listener, err = net.ListenTCP("tcp", address)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be served: %w; give it a free port of this machine, or set yarn.resourcemanager.bind-host", port.Key, err)
	}
	return listener, nil
}
