package proxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/hadoop/webgate"
)

const lookUpPatience = 5 * time.Second

// credentialParameters are how Hadoop's callers, and OAuth's, prove themselves in a query.
var credentialParameters = []string{webgate.UserParameter, webgate.ProxyParameter, "delegation", "access_token"}

// withoutCredentials leaves the other parameters exactly as they were written.
func withoutCredentials(query string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(parameter string) bool {
		name, _, _ := strings.Cut(parameter, "=")
		name, _ = url.QueryUnescape(name)
		return slices.ContainsFunc(credentialParameters, func(known string) bool { return strings.EqualFold(known, name) })
	}), "&")
}

func withQuery(address string, query string) string {
	if query == "" {
		return address
	}
	return address + "?" + query
}

// trackingURL reads what a master registered, which as in YARN need not have a scheme.
func trackingURL(registered string) (_ *url.URL, usable bool) {
	if registered = strings.TrimSpace(registered); registered == "N/A" {
		return nil, false
	} else if !strings.Contains(registered, "://") {
		registered = "http://" + registered
	}
	u, err := url.Parse(registered)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, false
	}
	u.User, u.Fragment = nil, ""
	return u, true
}

// pageOf returns the address, at the master, of the page that a viewer asks for.
func pageOf(registered string, v *visit) (_ *url.URL, usable bool) {
	page, usable := trackingURL(registered)
	if !usable {
		return nil, false
	}
	if v.rest != "" && v.rest != "/" {
		page.RawPath = strings.TrimSuffix(page.EscapedPath(), "/") + v.rest
		page.Path, _ = url.PathUnescape(page.RawPath) // Both halves were parsed before.
	}
	page.RawQuery = strings.Trim(page.RawQuery+"&"+v.query, "&")
	return page, true
}

// addressesOf returns the addresses of a page's host that the manager may call: those of the node on which the
// master runs, which its container can reach anyway, and those that the operator lists. The caller dials these
// very addresses, so a name whose answer changes gains nothing.
func addressesOf(ctx context.Context, host string, attempt *api.Attempt, listed []string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, lookUpPatience)
	defer cancel()
	wanted := lookUp(ctx, host)
	if len(wanted) == 0 {
		return nil, refusal{http.StatusBadGateway, fmt.Sprintf("the manager finds no address for %.200q, the host of the master's page", host)}
	}
	var allowed []netip.Addr
	if node := attempt.GetMasterNodeId(); node != "" {
		allowed = lookUp(ctx, cluster.NodeID(node).Host())
	}
	if own := ownAddresses(); slices.ContainsFunc(allowed, func(a netip.Addr) bool { return slices.Contains(own, a) }) {
		allowed = append(allowed, own...) // The node is this machine, whose master may name any of its interfaces.
	}
	for _, entry := range listed {
		if span, err := netip.ParsePrefix(entry); err == nil {
			allowed = append(allowed, slices.DeleteFunc(slices.Clone(wanted), func(a netip.Addr) bool { return !span.Contains(a) })...)
		} else {
			allowed = append(allowed, lookUp(ctx, entry)...)
		}
	}
	if wanted = slices.DeleteFunc(wanted, func(a netip.Addr) bool { return !slices.Contains(allowed, a) }); len(wanted) == 0 {
		return nil, refusal{http.StatusForbidden, fmt.Sprintf(
			"the master's page is on %.200q, which is not the node that the master runs on; an administrator can allow that host in %s", host, config.ProxyHostsKey)}
	}
	return wanted, nil
}

func lookUp(ctx context.Context, host string) []netip.Addr {
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", strings.Trim(host, "[]")) // A name that is not found matches nothing.
	for i := range found {
		found[i] = found[i].Unmap()
	}
	return found
}

func ownAddresses() (own []netip.Addr) {
	addresses, _ := net.InterfaceAddrs() // Without them, only the node's own address is allowed.
	for _, address := range addresses {
		if span, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, span.Addr().Unmap())
		}
	}
	return own
}

// relocate turns a master's redirect into one that the viewer can follow.
func relocate(v *visit, registered string, asked *url.URL, location string) (string, error) {
	to, err := asked.Parse(location)
	if err != nil {
		return "", refusal{http.StatusBadGateway, "the master redirected to an address that cannot be read"}
	}
	path, tail := to.EscapedPath(), (&url.URL{RawQuery: to.RawQuery, Fragment: to.Fragment}).String()
	if strings.HasPrefix(path, refusedPrefix) {
		return "", refusal{http.StatusBadGateway, "the master does not take this manager for its proxy; in the job's configuration, " +
			"yarn.resourcemanager.webapp.address must name the address from which the manager calls"}
	}
	if rest, found := strings.CutPrefix(path, proxyPrefix+v.app.String()); found && (rest == "" || rest[0] == '/') {
		return v.root() + "/" + strings.TrimPrefix(rest, "/") + tail, nil
	}
	if base, _ := trackingURL(registered); to.Host == base.Host {
		rest, below := strings.CutPrefix(path+"/", strings.TrimSuffix(base.EscapedPath(), "/")+"/")
		if below {
			return v.root() + "/" + strings.TrimSuffix(rest, "/") + tail, nil
		}
	}
	return to.String(), nil
}

// checkExit refuses to send a token or a change out of a master's pages, to an address that the master chose. Many
// clients take their headers and their body along, be it to the master's own port or to another of the manager's routes.
func (v *visit) checkExit(address string) error {
	if v.r.Header.Get("Authorization") == "" && v.r.Method != http.MethodPut {
		return nil
	}
	if to, err := url.Parse(address); err == nil && strings.HasPrefix(address, v.root()+"/") && !slices.Contains(strings.Split(to.Path, "/"), "..") {
		return nil
	}
	return refusal{http.StatusForbidden, fmt.Sprintf("the master of %s redirects to %.2000q, which leads out of its pages; "+
		"the proxy sends no token and no PUT there, so ask that address yourself if you trust it", v.app, address)}
}
