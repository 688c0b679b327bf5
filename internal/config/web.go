package config

import (
	"net/netip"

	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/hadoop/conf"
)

// ProxyHostsKey lists the hosts, beside a master's own node, on which the manager's proxy may fetch its pages.
const ProxyHostsKey = "clew.web-proxy.hosts"

// Anonymous says how REST and the proxy treat a request that names no user, under simple authentication.
type Anonymous struct {
	Refused bool `json:"refused,omitempty"`
	// User is whose rights it has. Empty means Hadoop's default.
	User string `json:"user,omitempty"`
}

// Web holds the settings of a manager's REST routes and proxy.
type Web struct {
	Anonymous Anonymous
	// ProxyHosts are names, addresses and CIDR ranges.
	ProxyHosts []string
}

func (r *reader) readWeb() Web {
	user, hosts := r.get("hadoop.http.staticuser.user"), r.get(ProxyHostsKey)
	web := Web{ProxyHosts: conf.SplitList(hosts.text), Anonymous: Anonymous{
		Refused: !r.get("hadoop.http.authentication.simple.anonymous.allowed").boolean(true), User: user.trimmed(""),
	}}
	if web.Anonymous.User != "" && auth.CheckUser(web.Anonymous.User) != nil {
		user.refuse("is not a user's name; write one, or remove the key")
	}
	for _, host := range web.ProxyHosts {
		_, notRange := netip.ParsePrefix(host)
		if _, notHost := auth.ParseHost(host); notRange != nil && notHost != nil {
			hosts.refuse("is not a list of hosts; write names, addresses and ranges such as 10.1.0.0/16, with commas between")
			break
		}
	}
	// Hadoop reads an absent type as simple. Any other would leave the routes more open than the operator thinks.
	if kind := r.get("hadoop.http.authentication.type"); kind.trimmed("simple") != "simple" {
		kind.warnf("clew has no such filter, and knows callers by --auth alone; use --auth token, and remove this key")
	}
	return web
}
