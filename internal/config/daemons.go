package config

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	loopback       = "127.0.0.1"
	minLogCapBytes = 64 << 10 // The least that a node accepts.
)

// Manager holds the settings of one resource manager's process. A zero field means that the files do not say.
type Manager struct {
	// Listen is HOST:PORT.
	Listen string `json:"listen,omitempty"`
}

// Node holds the settings of one node manager's process. A zero field means that the files do not say.
type Node struct {
	// ConfDir is the folder that was read.
	ConfDir string `json:"-"`
	// Managers are the URLs of the resource managers.
	Managers []string `json:"managers,omitempty"`
	// Listen is HOST:PORT, and Host is the name by which others reach the node.
	Listen string `json:"listen,omitempty"`
	Host   string `json:"host,omitempty"`

	MemoryMB int64 `json:"memoryMb,omitempty"`
	Vcores   int64 `json:"vcores,omitempty"`
	// Resources are the named resources, each in its declared unit.
	Resources map[string]int64 `json:"resources,omitempty"`
	Label     string           `json:"label,omitempty"`
	// Racks is the topology table: the rack of each host name or IP address.
	Racks map[string]string `json:"racks,omitempty"`

	Limits        Limits         `json:"limits,omitzero"`
	Users         Users          `json:"users,omitzero"`
	GPUs          GPUs           `json:"gpus,omitzero"`
	Disk          DiskCheck      `json:"disk,omitzero"`
	HealthScripts []HealthScript `json:"healthScripts,omitempty"`

	Shuffle Shuffle `json:"shuffle,omitzero"`

	Anonymous Anonymous `json:"anonymous,omitzero"`

	// EnvWhitelist names the variables that containers inherit. It is empty, and not nil, if the files allow none.
	EnvWhitelist []string `json:"envWhitelist,omitempty"`
	// AdminEnv is added to the environment of shell launches.
	AdminEnv map[string]string `json:"adminEnv,omitempty"`
	// KillGrace is the time between SIGTERM and SIGKILL.
	KillGrace time.Duration `json:"killGraceNs,omitempty"`
	// LogCapBytes bounds one container's logs. It is -1 for no bound.
	LogCapBytes int64 `json:"logCapBytes,omitempty"`
	// LogRetention is how long logs are kept after their application ends.
	LogRetention time.Duration `json:"logRetentionNs,omitempty"`
}

// Rack returns the rack of the first of a node's names and addresses that the topology table lists, or "".
func (n Node) Rack(names ...string) string {
	for _, name := range names {
		if rack, ok := n.Racks[name]; ok {
			return rack
		}
	}
	return ""
}

// managerIDs returns the suffixes of the address keys: one for each manager under high availability, else "".
func (r *reader) managerIDs() []string {
	enabled := r.get(rm + "ha.enabled")
	if !enabled.boolean(false) {
		return []string{""}
	}
	var suffixes []string
	for _, id := range conf.SplitCommas(r.get(rm + "ha.rm-ids").text) {
		suffixes = append(suffixes, "."+id)
	}
	if len(suffixes) == 0 {
		enabled.failf("no manager is named; list their ids in %sha.rm-ids", rm)
	}
	return suffixes
}

// managerAddress returns where a manager serves HTTP, which is all of clew's protocols. The host is "" if no key gives it.
func (r *reader) managerAddress(suffix string) (scheme, host, port string) {
	scheme, key, port := "http", "webapp.address", "8088"
	switch policy := r.get("yarn.http.policy"); strings.ToUpper(policy.trimmed("HTTP_ONLY")) {
	case "HTTP_ONLY", "HTTP_AND_HTTPS":
	case "HTTPS_ONLY":
		scheme, key, port = "https", "webapp.https.address", "8090"
		policy.warnf("clew does not read Java's key stores, and serves HTTPS only when it is given a certificate; pass --tls-cert")
	default:
		policy.refuse("is not a policy; write HTTP_ONLY or HTTPS_ONLY")
	}
	host, port = r.get(rm+key+suffix).address(r.get(rm+"hostname"+suffix).host(), port)
	return scheme, host, port
}

func (r *reader) readManager() Manager {
	suffixes := r.managerIDs()
	if len(suffixes) != 1 {
		id := r.get(rm + "ha.id")
		if !id.found {
			return Manager{} // Which of them this is, only --listen can say.
		}
		own := "." + id.trimmed("")
		if !slices.Contains(suffixes, own) {
			id.refuse("is not in %sha.rm-ids; write one of those", rm)
		}
		suffixes = []string{own}
	}
	_, host, port := r.managerAddress(suffixes[0])
	return Manager{Listen: joinAddress(cmp.Or(r.get(rm+"bind-host"+suffixes[0], rm+"bind-host").host(), host), port)}
}

func joinAddress(host, port string) string {
	if host == "" {
		return ""
	}
	return net.JoinHostPort(host, port)
}

func isWildcard(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsUnspecified()
}

func (r *reader) readNode() Node {
	n := Node{
		MemoryMB:  max(0, r.get(nm+"resource.memory-mb").nodeSize()),
		Vcores:    max(0, r.get(nm+"resource.cpu-vcores").nodeSize()),
		Resources: r.nodeResources(),
		Racks:     r.topologyTable(),
		AdminEnv:  r.adminEnv(),
		Shuffle:   r.readShuffle(),

		Limits: r.readLimits(), Users: r.readUsers(), GPUs: r.readGPUs(), Disk: r.readDiskCheck(), HealthScripts: r.readHealthScripts(),
	}
	for _, manager := range r.managerURLs() {
		n.Managers = append(n.Managers, manager.URL)
	}
	host, port := r.get(nm+"address").perNode().address(r.get(nm+"hostname").perNode().host(), "0")
	n.Listen = joinAddress(cmp.Or(r.get(nm+"bind-host").perNode().host(), host), port)
	if !isWildcard(host) {
		n.Host = host
	}
	if whitelist := r.get(nm + "env-whitelist"); whitelist.found {
		n.EnvWhitelist = append([]string{}, conf.SplitList(whitelist.text)...)
	}
	if grace := r.get(nm + "sleep-delay-before-sigkill.ms"); grace.found {
		n.KillGrace = time.Duration(max(1, grace.millis(0, 0))) * time.Millisecond // 0 would mean "not said".
	}
	if retention := r.get(nm + "log.retain-seconds"); retention.found {
		n.LogRetention = time.Duration(max(1, 1000*retention.integer(0, 0, maxMillis/1000))) * time.Millisecond
	}
	if logCap := r.get("clew.container.log-cap"); logCap.found {
		bytes, err := conf.ParseSize(logCap.text)
		if err != nil {
			logCap.refuse("%v", err)
		} else if bytes > 0 && bytes < minLogCapBytes {
			logCap.refuse("is too small; write 64k or more, or 0 for no cap")
		}
		n.LogCapBytes = cmp.Or(bytes, -1)
	}
	switch provider := r.get(nm + "node-labels.provider"); provider.trimmed("config") {
	case "config":
		label := r.get(nm + "node-labels.provider.configured-node-partition")
		if n.Label = label.trimmed(""); n.Label != "" && !labelName.MatchString(n.Label) {
			label.refuse("is not one label; %s", labelSpelling)
		}
	default:
		provider.warnf("clew runs no script or class to find a node's label; write config here, or pass --label")
	}
	return n
}

// perNode passes over a value with a variable that is not set. A site gives each of YARN's nodes its own with
// Java's -D, and the same file must serve managers and commands.
func (s setting) perNode() setting {
	if s.unbound != nil && s.found {
		s.r.warnings = slices.DeleteFunc(s.r.warnings, func(p Problem) bool { return p == *s.unbound })
		s.warnf("a variable in it is not set, so the default applies; write ${env.NAME} to take one from a node's environment")
		s.found, s.unbound = false, nil
	}
	return s
}

// nodeSize returns -1 if the node is to take its size from the machine.
func (s setting) nodeSize() int64 {
	n := s.integer(-1, -1, maxAmount)
	if n == 0 {
		s.refuse("leaves the node no room; write 1 or more, or -1 for the machine's size")
	}
	return n
}

func (r *reader) nodeResources() map[string]int64 {
	const prefix = nm + "resource-type."
	var amounts map[string]int64
	for _, key := range r.set.Keys(prefix) {
		s, name := r.get(key), key[len(prefix):]
		unit, known := r.units[name]
		n, err := conf.ParseQuantity(s.text, "", unit)
		switch {
		case name == "memory" || name == memory || name == vcores:
			s.failf("memory and vcores are built in; set %[1]sresource.memory-mb and %[1]sresource.cpu-vcores", nm)
		case !resourceName().MatchString(name):
			s.failf("this is not a resource's name; write a letter and then letters, digits, ., _ or -")
		case err != nil:
			s.refuse("%v", err)
		case n > maxAmount:
			s.refuse("is too large; declare a larger unit in %s.%s.units", resourceTypesKey, name)
		case !known:
			s.warnf("the resource is not declared here; list it in %s, on the manager too", resourceTypesKey)
		case unit != "" && strings.Trim(conf.Trim(s.text), "0123456789") == "" && conf.Trim(s.text) != "0":
			s.warnf("a number without a unit is not in the resource's unit, so this is %d%s; write the unit after the number", n, unit)
		}
		if amounts == nil {
			amounts = map[string]int64{}
		}
		amounts[name] = n
	}
	return amounts
}

func (r *reader) topologyTable() map[string]string {
	if className(r.get("net.topology.node.switch.mapping.impl").trimmed("")) != "TableMapping" {
		if script := r.get("net.topology.script.file.name"); script.found {
			script.warnf("clew runs no topology script; pass --rack to each node, or use org.apache.hadoop.net.TableMapping")
		}
		return nil
	}
	file := r.get("net.topology.table.file.name")
	name, _ := conf.LocalName(file.trimmed(""))
	data, err := conf.ReadFile(r.files, name)
	if err != nil {
		file.warnf("the table of racks cannot be read, so every node is in the default rack; name a file of lines such as: 10.0.0.1 /rack1")
		return nil
	}
	racks := map[string]string{}
	at := conf.Position{File: name}
	for line := range strings.Lines(string(conf.DecodeText(data))) {
		at.Line++
		switch columns := strings.Fields(line); {
		case len(columns) == 0 || strings.HasPrefix(columns[0], "#"):
		case len(columns) == 2:
			racks[columns[0]] = columns[1]
		default:
			r.warn(at.Problemf("", "this line is skipped; write a host and a rack, and put comments on their own lines"))
		}
	}
	return racks
}

// hostName is compiled on first use: its counted repeats would slow every start of the binary.
var hostName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}$`) })

func validHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || hostName().MatchString(host)
}

func (s setting) host() string {
	host := strings.TrimSuffix(strings.TrimPrefix(s.trimmed(""), "["), "]")
	if s.found && !validHost(host) {
		s.refuse("is not a host; write a name or an IP address, with no port")
	}
	return host
}

// address reads HOST:PORT or HOST.
func (s setting) address(defaultHost, defaultPort string) (host, port string) {
	if !s.found {
		return defaultHost, defaultPort
	}
	host, port, err := net.SplitHostPort(s.trimmed(""))
	if err != nil {
		host, port = s.trimmed(""), defaultPort
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || !validHost(host) {
		s.refuse("is not an address; write HOST:PORT")
	}
	return host, port
}
