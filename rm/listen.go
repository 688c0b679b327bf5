package rm

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/clew/clew/internal/rpc"
)

// listen opens the manager's port, and works out its URL.
func (m *Manager) listen(options Options) (net.Listener, error) {
	host, wanted, err := net.SplitHostPort(options.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen is %q; give HOST:PORT, such as %s", options.Listen, DefaultListen)
	}
	var secure *tls.Config
	if options.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(options.TLSCert, cmp.Or(options.TLSKey, options.TLSCert))
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key must name a certificate and its key, in PEM: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
	}
	listener, err := dataDir(options.DataDir).listen(host, wanted)
	if err != nil {
		return nil, err
	}
	m.closers = append(m.closers, func() error {
		if err := listener.Close(); !errors.Is(err, net.ErrClosed) { // As it is once it has been served.
			return err
		}
		return nil
	})
	if host == "" || net.ParseIP(host).IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return nil, err
		}
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	address := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}
	if secure == nil {
		m.url = address.String()
		return listener, nil
	}
	address.Scheme = "https"
	m.url = address.String()
	return tls.NewListener(listener, secure), nil
}

// listen reads port 0 as the port of the last run, if that is free: running masters know no other.
func (d dataDir) listen(host, port string) (net.Listener, error) {
	if port != "0" {
		return rpc.Listen(net.JoinHostPort(host, port))
	}
	path := d.path("manager.port")
	if last, err := os.ReadFile(path); err == nil {
		if listener, err := rpc.Listen(net.JoinHostPort(host, strings.TrimSpace(string(last)))); err == nil {
			return listener, nil
		}
	}
	listener, err := rpc.Listen(net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	if err := os.WriteFile(path, []byte(port+"\n"), 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
