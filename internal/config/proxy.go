package config

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/hadoop/conf"
)

const proxyPrefix = "hadoop.proxyuser."

// readProxyUsers reads hadoop.proxyuser.NAME.users, .groups and .hosts. NAME may hold dots.
func (r *reader) readProxyUsers() {
	named := map[string]setting{}
	for _, key := range r.set.Keys(proxyPrefix) {
		for _, suffix := range []string{".users", ".groups", ".hosts"} {
			if name, ok := strings.CutSuffix(key[len(proxyPrefix):], suffix); ok && name != "" {
				named[name] = r.get(key)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		prefix := proxyPrefix + name
		hosts := r.get(prefix + ".hosts")
		rule := &api.ProxyRule{Users: r.get(prefix + ".users").names(), Groups: r.get(prefix + ".groups").names(), Hosts: hosts.names()}
		for _, host := range rule.Hosts {
			_, notRange := netip.ParsePrefix(host)
			if _, notHost := auth.ParseHost(host); host != "*" && notRange != nil && notHost != nil {
				hosts.refuse("is not a list of hosts; write names, addresses and ranges such as 10.1.0.0/16, with commas between, or *")
				break
			}
		}
		if len(rule.Hosts) == 0 || len(rule.Users)+len(rule.Groups) == 0 {
			named[name].warnf("%s can act for nobody until it has both .hosts, and .users or .groups", conf.Shorten(prefix))
		}
		if r.cluster.ProxyUsers == nil {
			r.cluster.ProxyUsers = map[string]*api.ProxyRule{}
		}
		r.cluster.ProxyUsers[name] = rule
	}
}

func (s setting) names() []string { return sortedSet(conf.SplitList(s.text)) }
