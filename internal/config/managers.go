package config

import (
	"fmt"
	"net"
	"strings"

	"github.com/clew/clew/internal/hadoop/conf"
)

// ManagerURL is where a configuration says that a manager is.
type ManagerURL struct {
	// ID is its word in yarn.resourcemanager.ha.rm-ids, or empty.
	ID, URL string
}

// LoadManagers reads only what a client needs, so the scheduler's files may be missing or wrong.
func LoadManagers(dir string) ([]ManagerURL, error) {
	r := newReader(conf.Dir(dir), processScope())
	for _, name := range siteFiles {
		r.report(r.set.Load(name))
	}
	managers := r.managerURLs()
	if r.failed() {
		return nil, fmt.Errorf("the configuration in %s is not valid:\n%w", dir, r.errors)
	}
	return managers, nil
}

func (r *reader) managerURLs() (managers []ManagerURL) {
	for _, suffix := range r.managerIDs() {
		scheme, host, port := r.managerAddress(suffix)
		if isWildcard(host) {
			host = loopback
		}
		if host != "" {
			managers = append(managers, ManagerURL{ID: strings.TrimPrefix(suffix, "."), URL: scheme + "://" + net.JoinHostPort(host, port)})
		} else if suffix != "" {
			r.get(rm+"ha.rm-ids").failf("the manager %s has no address; set %shostname%s", suffix[1:], rm, suffix)
		}
	}
	return managers
}
