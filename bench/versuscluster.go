package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/clew/clew/internal/testpeer"
	"github.com/clew/clew/internal/testpeer/hadoop"
	"github.com/clew/clew/internal/testpeer/tether"
)

// slotMB is the size of every container, a master's too.
const slotMB = 1024

// setup is what a part needs of both clusters.
type setup struct {
	slots   int             // How many containers the one node holds.
	brokers string          // Where clew keeps its log, if not in its folder.
	yarn    hadoop.Settings // More for YARN's yarn-site.xml.
}

// contender is one manager and one node, of clew or of YARN, at the addresses of a Hadoop site. Neither checks who calls.
type contender struct {
	setup
	site   *hadoop.Site
	isYARN bool
	// shell is the command that runs copies of /bin/true, and fails unless all succeed.
	shell func(tasks int) *exec.Cmd
	// restartManager kills the manager and starts it again. It does not wait for it to serve.
	restartManager func() error
	// processes are those of the daemons and their helpers.
	processes func() []int
	stop      func()
}

func newContender(s setup) (*contender, error) {
	dir, err := os.MkdirTemp("", "clew-bench-")
	if err != nil {
		return nil, err
	}
	site, err := testpeer.NewHadoop(dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	site.Files["capacity-scheduler.xml"]["yarn.scheduler.capacity.maximum-am-resource-percent"] = "1"
	maps.Copy(site.Files["yarn-site.xml"], hadoop.Settings{
		"yarn.nodemanager.resource.memory-mb": strconv.Itoa(s.slots * slotMB), "yarn.nodemanager.resource.cpu-vcores": strconv.Itoa(s.slots),
		"yarn.nodemanager.aux-services":  "",
		"yarn.nodemanager.env-whitelist": "PATH,JAVA_HOME,JAVA_TOOL_OPTIONS,SPARK_LOCAL_IP,HADOOP_CONF_DIR,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,HADOOP_YARN_HOME",
	})
	// Every JVM gets the flags for a quick start, so masters and executors too, on either cluster.
	site.Variables = []string{"JAVA_TOOL_OPTIONS=" + site.JavaOptions, "SPARK_LOCAL_IP=127.0.0.1"}
	site.JavaOptions = "-Dlevel=WARN -Xms16m -Duser.home=" + dir
	return &contender{setup: s, site: site, stop: site.Stop}, nil
}

func (c *contender) path(name string) string { return filepath.Join(c.site.Dir, name) }

func (c *contender) close() {
	c.stop()
	_ = os.RemoveAll(c.site.Dir)
}

func (c *contender) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = c.site.Dir
	command.Env = append(c.site.Environment(), "PATH="+os.Getenv("PATH"), "HOME="+c.site.Dir, "CLEW_RM=http://"+c.site.WebAddress())
	return command
}

// complete runs a command, and quotes its last words if it fails.
func complete(command *exec.Cmd) error {
	if said, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", command.Path, err, said[max(0, len(said)-4000):])
	}
	return nil
}

// yarnTuning takes out the waits that YARN has by default, and the work that a small trusted cluster can do without.
var yarnTuning = hadoop.Settings{
	"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms":  "50",
	"yarn.resourcemanager.connect.retry-interval.ms":           "50",
	"yarn.client.application-client-protocol.poll-interval-ms": "20",
	"yarn.nodemanager.container-monitor.enabled":               "false",
	"yarn.nodemanager.container-metrics.enable":                "false",
	"yarn.nodemanager.pmem-check-enabled":                      "false",
	"yarn.nodemanager.log-container-debug-info.enabled":        "false",
}

func startYARN(ctx context.Context, c *contender) error {
	site := c.site
	maps.Copy(site.Files["yarn-site.xml"], yarnTuning)
	maps.Copy(site.Files["yarn-site.xml"], c.yarn)
	maps.Copy(site.Files["capacity-scheduler.xml"], hadoop.Settings{
		"yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments": "100", "yarn.scheduler.capacity.node-locality-delay": "-1",
	})
	c.isYARN = true
	c.shell = func(tasks int) *exec.Cmd {
		return site.Command(ctx, "org.apache.hadoop.yarn.applications.distributedshell.Client", "-jar", site.Jar("hadoop-yarn-applications-distributedshell"),
			"-shell_command", "/bin/true", "-num_containers", strconv.Itoa(tasks), "-container_memory", strconv.Itoa(slotMB), "-master_memory", strconv.Itoa(slotMB))
	}
	c.restartManager = site.RestartManager
	c.processes = func() (pids []int) {
		for _, d := range site.Daemons() {
			pids = append(pids, d.Process.Pid)
		}
		return pids
	}
	return site.StartYARN(ctx, 1)
}

// startClew runs `clew rm` and `clew nm` with no tuning.
func startClew(ctx context.Context, c *contender) error {
	binary := c.path("clew")
	me, err := user.Current()
	if err := errors.Join(err, build(binary), c.site.Write()); err != nil {
		return err
	}
	manager := &tethered{log: c.path("rm.log"), command: func() *exec.Cmd {
		command := c.command(context.Background(), binary, "rm", "--data", c.path("rm"), "--auth", "simple")
		if c.brokers != "" {
			command.Args = append(command.Args, "--kafka", c.brokers, "--topic", filepath.Base(c.site.Dir))
		}
		return command
	}}
	node := &tethered{log: c.path("nm.log"), command: func() *exec.Cmd {
		return c.command(context.Background(), binary, "nm", "--data", c.path("nm"), "--run-as", me.Username)
	}}
	c.shell = func(tasks int) *exec.Cmd {
		return c.command(ctx, binary, "run", "-n", strconv.Itoa(tasks), "--memory", strconv.Itoa(slotMB), "--am-memory", strconv.Itoa(slotMB), "--", "/bin/true")
	}
	c.restartManager = func() error {
		manager.end(syscall.SIGKILL)
		return manager.start()
	}
	c.processes = func() (pids []int) {
		all, _ := procfs.AllProcs() // With none, what is measured fails.
		for _, process := range all {
			if executable, _ := process.Executable(); executable == binary {
				pids = append(pids, process.PID)
			}
		}
		return pids
	}
	c.stop = func() {
		node.end(syscall.SIGTERM)
		manager.end(syscall.SIGTERM)
	}
	for _, daemon := range []*tethered{manager, node} {
		if err := daemon.start(); err != nil {
			return err
		} else if err := await(ctx, daemon.ready); err != nil {
			return err
		}
	}
	return nil
}

// tethered is one of clew's daemons. As YARN's do, it ends with the benchmark.
type tethered struct {
	command func() *exec.Cmd
	log     string
	process *os.Process
	exited  chan struct{}
}

func (t *tethered) start() error {
	log, err := os.Create(t.log)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	command := t.command()
	command.Stdout, command.Stderr = log, log
	t.exited, err = tether.Start(command)
	t.process = command.Process
	return err
}

func (t *tethered) ready() (bool, error) {
	said, err := os.ReadFile(t.log)
	select {
	case <-t.exited:
		return false, fmt.Errorf("clew has ended: %s", said)
	default:
		return strings.Contains(string(said), " is ready"), err
	}
}

func (t *tethered) end(signal syscall.Signal) {
	if t.process != nil {
		_ = t.process.Signal(signal) // It may have ended.
		<-t.exited
	}
}
