package server

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/rm/internal/core"
)

const (
	anyone = "*"
	// lookUpPatience is for all of a rule's names together.
	lookUpPatience = 2 * time.Second
)

// checkProxy refuses a caller who may not act for a user, or not from where it calls.
func checkProxy(ctx context.Context, config *api.Config, who caller, user core.User) error {
	rule := config.GetProxyUsers()[who.subject]
	lists := func(list []string, names ...string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return item == anyone || slices.Contains(names, item) })
	}
	if !lists(rule.GetUsers(), user.Name) && !lists(rule.GetGroups(), user.Groups...) {
		return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED,
			"%s may not act for %s; that needs a place in hadoop.proxyuser.%[1]s.users or .groups; or unset HADOOP_PROXY_USER", who.subject, user.Name)
	}
	remote, _ := netip.ParseAddrPort(who.remote)
	if address := remote.Addr().Unmap().WithZone(""); !amongHosts(ctx, rule.GetHosts(), address) {
		return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED,
			"%s may not act for others from %s; that needs a place in hadoop.proxyuser.%[1]s.hosts", who.subject, address)
	}
	return nil
}

// amongHosts looks up the rule's names, and never the address, whose owner chooses the answer.
func amongHosts(ctx context.Context, hosts []string, address netip.Addr) bool {
	var names []string
	for _, host := range hosts {
		single, notSingle := netip.ParseAddr(host)
		span, notSpan := netip.ParsePrefix(host)
		if host == anyone || notSingle == nil && single.Unmap() == address || span.Contains(address) {
			return true
		} else if notSingle != nil && notSpan != nil {
			names = append(names, host)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpPatience)
	defer cancel()
	return slices.ContainsFunc(names, func(name string) bool {
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name) // A name that is not found matches nothing.
		return slices.ContainsFunc(found, func(a netip.Addr) bool { return a.Unmap() == address })
	})
}
