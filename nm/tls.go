package nm

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
)

// secure wraps the node's port in TLS if it has a certificate, which must be one for the host in its id.
func (n *Node) secure(listener net.Listener) (net.Listener, error) {
	o := n.options
	if o.TLSCert == "" && o.TLSKey != "" {
		return nil, errors.New("--tls-key needs --tls-cert")
	} else if o.TLSCert == "" {
		return listener, nil
	}
	certificate, err := tls.LoadX509KeyPair(o.TLSCert, cmp.Or(o.TLSKey, o.TLSCert))
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key must name a certificate and its key, in PEM: %w", err)
	}
	host, _, _ := net.SplitHostPort(n.ID())
	if err := certificate.Leaf.VerifyHostname(host); err != nil {
		return nil, fmt.Errorf("masters would refuse %s; give --host a name that is in it: %w", o.TLSCert, err)
	}
	return tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}), nil
}

// url is where masters and managers reach the node.
func (n *Node) url() string {
	if n.options.TLSCert != "" {
		return "https://" + n.ID()
	}
	return "http://" + n.ID()
}
