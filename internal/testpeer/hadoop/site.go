// Package hadoop runs Apache's own YARN, HDFS and clients on loopback, for tests and benchmarks.
// scripts/hadoop installs them. Tests start at testpeer.Hadoop.
package hadoop

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

// Ports is how many consecutive ports a site takes.
const Ports = firstNodePort + maxNodes*portsPerNode

// A site's ports, counted from its first.
const (
	clientPort = iota
	schedulerPort
	trackerPort
	adminPort
	webPort
	nameNodePort
	nameNodeWebPort
	dataNodePort
	dataNodeWebPort
	dataNodeIPCPort
	firstNodePort

	maxNodes     = 4
	portsPerNode = 3
)

// quickStart trades the speed of a long run for that of a JVM's first seconds.
const quickStart = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData"

// Settings are the keys and values of one of Hadoop's XML files.
type Settings map[string]string

// Site is a configuration folder that names only ports of its own. Real YARN or clew may serve it.
// Change its fields, call Write, and then start daemons or clients.
type Site struct {
	// Dir holds conf/, the daemons' data, and their output in NAME.log.
	Dir string
	// Files are written into ConfDir. They start as core-site.xml, hdfs-site.xml, mapred-site.xml,
	// yarn-site.xml and capacity-scheduler.xml.
	Files map[string]Settings
	// JavaOptions are for daemons and clients. They favour a quick start, so a benchmark empties them.
	JavaOptions string
	// Variables, each NAME=VALUE, are added to Environment.
	Variables []string

	peers, script, javaHome string
	firstPort               int
	daemons                 []*Daemon
}

// NewSite takes the folder of installed peers, the path of scripts/hadoop, and the first of Ports free ports.
func NewSite(dir, peers, script string, firstPort int) (*Site, error) {
	java, err := exec.LookPath("java")
	if err == nil {
		java, err = filepath.EvalSymlinks(java)
	}
	if err != nil {
		return nil, err
	}
	s := &Site{Dir: dir, JavaOptions: quickStart, peers: peers, script: script, firstPort: firstPort,
		javaHome: cmp.Or(os.Getenv("JAVA_HOME"), filepath.Dir(filepath.Dir(java)))}
	const rm, capacity, master = "yarn.resourcemanager.", "yarn.scheduler.capacity.", "yarn.app.mapreduce.am."
	s.Files = map[string]Settings{
		"core-site.xml": {"fs.defaultFS": "file:///", "hadoop.tmp.dir": filepath.Join(dir, "tmp")},
		"hdfs-site.xml": {
			"dfs.replication": "1", "dfs.namenode.http-address": s.address(nameNodeWebPort), "dfs.datanode.hostname": "localhost",
			"dfs.datanode.address": s.address(dataNodePort), "dfs.datanode.http.address": s.address(dataNodeWebPort),
			"dfs.datanode.ipc.address": s.address(dataNodeIPCPort), "dfs.namenode.safemode.extension": "0",
		},
		"mapred-site.xml": {
			"mapreduce.framework.name": "yarn", "mapreduce.shuffle.port": "0", "mapreduce.jobhistory.address": "",
			"mapreduce.application.classpath": filepath.Join(s.jars(), "*"), master + "staging-dir": filepath.Join(dir, "staging"),
			master + "resource.mb": "1024", master + "command-opts": "-Xmx768m",
			master + "admin-command-opts": "--add-opens=java.base/java.lang=ALL-UNNAMED",
		},
		"yarn-site.xml": {
			rm + "hostname": "127.0.0.1", rm + "address": s.address(clientPort), rm + "scheduler.address": s.address(schedulerPort),
			rm + "resource-tracker.address": s.address(trackerPort), rm + "admin.address": s.address(adminPort),
			rm + "webapp.address": s.WebAddress(), rm + "connect.retry-interval.ms": "500",
			"yarn.nodemanager.aux-services": "mapreduce_shuffle", "yarn.nodemanager.vmem-check-enabled": "false",
			"yarn.nodemanager.resource.memory-mb": "8192", "yarn.nodemanager.resource.cpu-vcores": "8",
			"yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
		},
		"capacity-scheduler.xml": {
			capacity + "root.queues": "default", capacity + "root.default.capacity": "100", capacity + "maximum-am-resource-percent": "0.5",
		},
	}
	return s, nil
}

func (s *Site) address(port int) string { return "127.0.0.1:" + strconv.Itoa(s.firstPort+port) }

// WebAddress is the HOST:PORT of the manager's pages and REST API. clew listens there too, given ConfDir.
func (s *Site) WebAddress() string { return s.address(webPort) }

// ConfDir is what HADOOP_CONF_DIR names.
func (s *Site) ConfDir() string { return filepath.Join(s.Dir, "conf") }

// Peer returns a path among the installed peers, such as Peer("spark", "home").
func (s *Site) Peer(parts ...string) string { return filepath.Join(s.peers, filepath.Join(parts...)) }

func (s *Site) jars() string { return s.Peer("hadoop", "share", "hadoop", "common", "lib") }

// Jar returns the path of one of Hadoop's jars, such as "hadoop-streaming", or "" if there is none.
func (s *Site) Jar(artifact string) string {
	found, _ := filepath.Glob(filepath.Join(s.jars(), artifact+"-[0-9]*.jar"))
	return append(found, "")[0]
}

// Script is the path of scripts/hadoop, which runs Hadoop's commands.
func (s *Site) Script() string { return s.script }

// Environment is what clients need, and what a node must pass on to Java containers.
func (s *Site) Environment() []string {
	variables := []string{"CLEW_PEERS=" + s.peers, "JAVA_HOME=" + s.javaHome, "HADOOP_CONF_DIR=" + s.ConfDir(), "HADOOP_OPTS=" + s.JavaOptions}
	for _, name := range []string{"HADOOP_HOME", "HADOOP_COMMON_HOME", "HADOOP_HDFS_HOME", "HADOOP_YARN_HOME", "HADOOP_MAPRED_HOME"} {
		variables = append(variables, name+"="+s.Peer("hadoop"))
	}
	return append(variables, s.Variables...)
}

// Command returns one of Hadoop's, such as "application", "fs" or "jar", or a Java class, set to run in Dir.
func (s *Site) Command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, s.script, args...)
	command.Dir, command.Env = s.Dir, append(os.Environ(), s.Environment()...)
	return command
}

// Clients log only warnings, so that their standard error can be compared.
const logging = `level=WARN
log4j.rootLogger=${level},stderr
log4j.appender.stderr=org.apache.log4j.ConsoleAppender
log4j.appender.stderr.Target=System.err
log4j.appender.stderr.layout=org.apache.log4j.PatternLayout
log4j.appender.stderr.layout.ConversionPattern=%d %p %c{1}: %m%n
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=OFF
`

// Write puts Files into ConfDir. It may be called again.
func (s *Site) Write() error {
	errs := []error{os.MkdirAll(s.ConfDir(), 0o755), os.WriteFile(filepath.Join(s.ConfDir(), "log4j.properties"), []byte(logging), 0o644)}
	for name, settings := range s.Files {
		errs = append(errs, settings.write(filepath.Join(s.ConfDir(), name)))
	}
	return errors.Join(errs...)
}

func (s Settings) write(path string) error {
	type property struct {
		Name  string `xml:"name"`
		Value string `xml:"value"`
	}
	var file struct {
		XMLName    xml.Name   `xml:"configuration"`
		Properties []property `xml:"property"`
	}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		file.Properties = append(file.Properties, property{name, s[name]})
	}
	content, err := xml.MarshalIndent(file, "", "  ")
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, content, 0o644)
}
