// Package hdfs reaches Hadoop's file system as a named user, under simple authentication. It finds
// name nodes as Java's client does, and rides out their failover.
package hdfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/clew/clew/internal/hadoop/conf"
)

// Scheme is that of HDFS's URLs.
const Scheme = "hdfs"

const (
	defaultPort  = "8020"
	defaultUmask = 0o022
)

// IsURL reports whether a location is in HDFS by its own word.
func IsURL(location string) bool { return strings.HasPrefix(location, Scheme+":/") }

// Site is what core-site.xml and hdfs-site.xml tell a client.
type Site struct{ set *conf.Set }

// LoadSite reads a configuration folder. With "" there are no settings, and a URL must name its name node.
func LoadSite(dir string) (*Site, error) {
	s := &Site{conf.NewSet(conf.Dir(dir))}
	if dir == "" {
		return s, nil
	}
	for _, name := range []string{"core-site.xml", "hdfs-site.xml"} {
		if err := s.set.Load(name); err != nil {
			return nil, fmt.Errorf("the configuration in %s: %w", dir, err)
		}
	}
	return s, nil
}

// get leaves a value that cannot be expanded as it is written, to be refused where it is used.
func (s *Site) get(key string) string {
	property, _ := s.set.Lookup(key)
	expanded, err := s.set.Expand(property, conf.Scope{Env: os.LookupEnv})
	if err != nil {
		return property.Raw
	}
	return conf.Trim(expanded.Value)
}

// Qualify gives a URL what it lacks of fs.defaultFS: /a becomes file:///a or hdfs://HOST/a, as hdfs:///a does.
func (s *Site) Qualify(location url.URL) (*url.URL, error) {
	if location.Scheme != "" && (location.Scheme != Scheme || location.Host != "") {
		return &location, nil
	}
	text := cmp.Or(s.get("fs.defaultFS"), s.get("fs.default.name"), "file:///")
	if !strings.Contains(text, "/") { // Hadoop still takes a bare HOST:PORT.
		text = Scheme + "://" + text
	}
	base, err := url.Parse(text)
	if err != nil || base.Scheme == "" || base.Scheme == Scheme && base.Host == "" {
		return nil, fmt.Errorf("fs.defaultFS is %.200q, which is not a URL such as hdfs://HOST:PORT; correct core-site.xml", text)
	} else if location.Scheme == Scheme && base.Scheme != Scheme {
		return nil, errors.New("the URL names no name node, and fs.defaultFS is not in HDFS; write hdfs://HOST:PORT/PATH, or set HADOOP_CONF_DIR")
	}
	location.Scheme, location.Host = base.Scheme, cmp.Or(location.Host, base.Host)
	return &location, nil
}

// nameNodes returns the addresses behind a name service, or the one that an authority is.
func (s *Site) nameNodes(authority *url.URL) (addresses []string, err error) {
	service := authority.Hostname()
	ids := conf.SplitCommas(s.get("dfs.ha.namenodes." + service))
	for _, id := range ids {
		key := "dfs.namenode.rpc-address." + service + "." + id
		address := s.get(key)
		if address == "" {
			return nil, fmt.Errorf("the name service %s has no address for %s; set %s in hdfs-site.xml", service, id, key)
		}
		addresses = append(addresses, withPort(address))
	}
	if len(ids) > 0 {
		return addresses, nil
	} else if address := s.get("dfs.namenode.rpc-address." + service); address != "" && authority.Port() == "" {
		return []string{withPort(address)}, nil
	}
	return []string{withPort(authority.Host)}, nil
}

func withPort(address string) string {
	u := url.URL{Host: address}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort))
}

// Open returns the file system at an authority: HOST:PORT, a name service, or "" for that of fs.defaultFS.
// It makes no connection.
func (s *Site) Open(authority, userName string) (*FileSystem, error) {
	if strings.EqualFold(s.get("hadoop.security.authentication"), "kerberos") {
		return nil, errors.New("hadoop.security.authentication is kerberos, and clew reaches HDFS only under simple authentication")
	} else if userName == "" {
		return nil, errors.New("HDFS needs a user's name; set HADOOP_USER_NAME")
	}
	root, err := s.Qualify(url.URL{Scheme: Scheme, Host: authority})
	if err != nil {
		return nil, err
	}
	f := &FileSystem{Umask: defaultUmask, authority: root.Host, user: userName, patience: lonePatience}
	f.byHostName, _ = conf.ParseBool(s.get("dfs.client.use.datanode.hostname"))
	if f.nameNodes, err = s.nameNodes(root); err != nil {
		return nil, err
	} else if len(f.nameNodes) > 1 {
		f.patience = failoverPatience
	}
	if text := s.get("dfs.replication"); text != "" {
		if f.replication, err = conf.ParseInt(text); err != nil || f.replication < 1 {
			return nil, fmt.Errorf("dfs.replication is %.100q; write a number from 1 up in hdfs-site.xml", text)
		}
	}
	if text := s.get("dfs.blocksize"); text != "" {
		if f.blockSize, err = conf.ParseSize(text); err != nil || f.blockSize < 1 {
			return nil, fmt.Errorf("dfs.blocksize is %.100q; write a size such as 128m in hdfs-site.xml", text)
		}
	}
	if text := s.get("fs.permissions.umask-mode"); text != "" {
		umask, err := strconv.ParseUint(text, 8, 9)
		if f.Umask = fs.FileMode(umask); err != nil { // Hadoop also takes u=rwx,g=,o=. To guess too strictly shows nobody anything.
			f.Umask = 0o077
		}
	}
	return f, nil
}

// Open is Site.Open for a process with these variables: the site is HADOOP_CONF_DIR, and the user
// HADOOP_USER_NAME, or else USER, which in a container is the submitter.
func Open(authority string, variable func(string) string) (*FileSystem, error) {
	site, err := LoadSite(variable("HADOOP_CONF_DIR"))
	if err != nil {
		return nil, err
	}
	name := cmp.Or(variable("HADOOP_USER_NAME"), variable("USER"))
	if name == "" {
		if current, err := user.Current(); err == nil {
			name = current.Username
		}
	}
	return site.Open(authority, name)
}
