package config

import (
	"embed"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	// MaxDecommissionMs is the longest timeout of a graceful decommission, short of none.
	MaxDecommissionMs = maxMillis
	// maxNodeListBytes fits one commit, and holds about 20,000 names.
	maxNodeListBytes = 768 << 10
	hourMillis       = 3600 * 1000
)

// LoadNodeLists reads the include and exclude files that a configuration directory names, and the default
// timeout. It is apart from Load because only a manager has those files. An error is Problems.
func LoadNodeLists(dir string) (lists *api.NodeLists, warnings []Problem, err error) {
	if dir == "" {
		return loadNodeLists(embed.FS{})
	}
	return loadNodeLists(conf.Dir(dir))
}

func loadNodeLists(files fs.FS) (*api.NodeLists, []Problem, error) {
	r := newReader(files, processScope())
	for _, name := range siteFiles {
		r.report(r.set.Load(name))
	}
	include, exclude, timeoutMs := r.nodeListSettings()
	if !include.found && !exclude.found {
		exclude.warnf("neither this nor %s is set, so every node may serve; name a file of hosts in yarn-site.xml", include.Key)
	}
	included, excluded := r.readHosts(include), r.readHosts(exclude)
	lists := &api.NodeLists{Include: slices.Sorted(maps.Keys(included)), Exclude: slices.Sorted(maps.Keys(excluded)), TimeoutMs: timeoutMs}
	lists.HostTimeoutsMs = map[string]int64{}
	for host, timeout := range excluded {
		if timeout != nil {
			lists.HostTimeoutsMs[host] = *timeout
		}
	}
	if proto.Size(lists) > maxNodeListBytes {
		r.report(Problem{Message: "the include and exclude files name more than " + strconv.Itoa(maxNodeListBytes>>10) +
			" KiB of hosts, which is the limit; remove those that are gone for good"})
	}
	if r.failed() {
		return nil, nil, r.errors
	}
	return lists, r.warnings, nil
}

func (r *reader) nodeListSettings() (include, exclude setting, timeoutMs int64) {
	return r.get(rm + "nodes.include-path"), r.get(rm + "nodes.exclude-path"),
		r.get(rm + "nodemanager-graceful-decommission-timeout-secs").seconds(hourMillis)
}

// hosts holds each entry of a list, with its own timeout if it has one.
type hosts map[string]*int64

func (r *reader) readHosts(path setting) hosts {
	if path.trimmed("") == "" {
		return nil
	}
	data, found := path.namedFile()
	if !found {
		return nil
	}
	name, _ := conf.LocalName(path.trimmed(""))
	content, listed := string(conf.DecodeText(data)), hosts{}
	// No host begins with <, so the content tells the form better than the file's name does.
	if strings.HasPrefix(strings.TrimSpace(content), "<") {
		r.readHostsXML(listed, name, data)
		return listed
	}
	at := conf.Position{File: name}
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content)) {
		at.Line++
		for _, word := range splitHosts(line) {
			if strings.HasPrefix(word, "#") {
				break
			}
			r.addHost(listed, at, word, nil)
		}
	}
	return listed
}

func splitHosts(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func (r *reader) readHostsXML(listed hosts, name string, data []byte) {
	const form = "write <hosts><host><name>a, b</name><timeout>SECONDS</timeout></host></hosts>"
	root, err := conf.ParseXML(name, data)
	if err != nil {
		r.report(err)
		return
	}
	if root.Name != "hosts" || strings.TrimSpace(root.Text) != "" {
		r.report(root.Problemf("", "this is not a list of hosts; %s", form))
		return
	}
	for _, host := range root.Children {
		var names []string
		var timeoutMs *int64
		for _, part := range host.Children {
			switch value := strings.TrimSpace(part.Text); {
			case part.Name == "name" && len(part.Children) == 0:
				names = append(names, splitHosts(value)...)
			case part.Name == "timeout" && timeoutMs == nil:
				timeout := setting{r: r, found: true, text: value, Property: conf.Property{Position: part.Position, Key: "timeout", Raw: value}}
				if value != "" {
					timeoutMs = new(timeout.seconds(0))
				}
			default:
				r.report(part.Problemf("", "<%s> has no place here; %s", conf.Shorten(part.Name), form))
			}
		}
		if host.Name != "host" || len(names) == 0 {
			r.report(host.Problemf("", "<%s> is not a host with a name; %s", conf.Shorten(host.Name), form))
		}
		for _, word := range names {
			r.addHost(listed, host.Position, word, timeoutMs)
		}
	}
}

// addHost refuses what could match no node, since a slip in these files takes out the wrong ones.
func (r *reader) addHost(listed hosts, at conf.Position, word string, timeoutMs *int64) {
	entry := strings.ToLower(word)
	host, port, err := net.SplitHostPort(entry)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(entry, "["), "]"), "."), "0"
		if entry = host; strings.Contains(host, ":") {
			if ip, err := netip.ParseAddr(host); err == nil {
				entry = ip.String()
			}
		}
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || !validHost(host) {
		r.report(at.Problemf("", "%q is not a host; write a name, an IP address or a node's HOST:PORT, with no pattern, and a blank before any #", conf.Shorten(word)))
		return
	}
	listed[entry] = timeoutMs
}
