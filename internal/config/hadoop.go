package config

import (
	"cmp"
	"net"
	"strings"
)

// Hadoop holds the settings of Hadoop's own protocols.
type Hadoop struct {
	// Managers has one entry or, under high availability, one for each id.
	Managers []HadoopManager
	// Own is the id of this process's manager, if the files give it.
	Own string
	// Units has the unit in which each named resource is counted.
	Units map[string]string
}

// HadoopManager is where Java finds one manager.
type HadoopManager struct {
	ID string
	// Web is HOST:PORT of its own port, by which a manager that has no id knows its entry.
	Web                   string
	Client, Master, Admin HadoopPort
}

// HadoopPort is one of a manager's ports. Its addresses are empty if the files name no host for it.
type HadoopPort struct {
	Key string
	// Address is what clients dial, and Listen what the manager binds.
	Address, Listen string
	// Implied means that the key is not set, so this is the manager's host with Hadoop's default port.
	Implied bool
}

func (r *reader) readHadoop() Hadoop {
	hadoop := Hadoop{Units: r.units}
	for _, suffix := range r.managerIDs() {
		host, bindHost := r.get(rm+"hostname"+suffix).host(), r.get(rm+"bind-host"+suffix, rm+"bind-host").host()
		port := func(key, defaultPort string) HadoopPort {
			s := r.get(rm + key + suffix)
			host, port := s.address(host, defaultPort)
			if host == "" {
				return HadoopPort{Key: s.Key}
			}
			return HadoopPort{Key: s.Key, Address: net.JoinHostPort(host, port), Listen: net.JoinHostPort(cmp.Or(bindHost, host), port), Implied: !s.found}
		}
		_, webHost, webPort := r.managerAddress(suffix)
		hadoop.Managers = append(hadoop.Managers, HadoopManager{
			ID: strings.TrimPrefix(suffix, "."), Web: joinAddress(webHost, webPort),
			Client: port("address", "8032"), Master: port("scheduler.address", "8030"), Admin: port("admin.address", "8033"),
		})
		if suffix != "" {
			hadoop.Own = r.get(rm + "ha.id").trimmed("")
		}
	}
	if protection := r.get("hadoop.rpc.protection"); !strings.Contains(strings.ToLower(protection.trimmed("authentication")), "authentication") {
		protection.warnf("clew does not sign or encrypt Hadoop's RPC, so Java masters with this setting cannot reach it; add authentication to the list")
	}
	if r.get("hadoop.security.authorization").boolean(false) {
		r.get("hadoop.security.authorization").warnf("clew does not read hadoop-policy.xml; limit who may call with --auth token and the queues' ACLs")
	}
	return hadoop
}
