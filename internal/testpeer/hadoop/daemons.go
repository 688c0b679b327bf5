package hadoop

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/clew/clew/internal/testpeer/tether"
)

const (
	// startPatience is generous because a JVM starts slowly on a machine that is busy with other tests.
	startPatience = 4 * time.Minute
	// stopPatience lets a node manager stop its containers.
	stopPatience = 20 * time.Second
	pollInterval = 100 * time.Millisecond
)

// Daemon is one of Hadoop's processes.
type Daemon struct {
	// Name is "namenode", "datanode", "resourcemanager", or "node" and a number from 0.
	Name    string
	Process *os.Process
	log     string
	exited  chan struct{}
}

// Daemons returns those that were started and not stopped.
func (s *Site) Daemons() []*Daemon { return slices.Clone(s.daemons) }

// StartHDFS makes hdfs:// the default file system, writes the files, and returns once a data node has reported.
func (s *Site) StartHDFS(ctx context.Context) error {
	s.Files["core-site.xml"]["fs.defaultFS"] = s.HDFS()
	if err := s.Write(); err != nil {
		return err
	}
	for _, name := range []string{"hdfs", "datanode", "static"} { // The daemons want their pages' folders, which Maven's jar lacks.
		if err := os.MkdirAll(filepath.Join(s.ConfDir(), "webapps", name), 0o755); err != nil {
			return err
		}
	}
	if _, err := os.Stat(filepath.Join(s.Dir, "tmp", "dfs", "name")); err != nil {
		if output, err := s.Command(ctx, "namenode", "-format", "-nonInteractive").CombinedOutput(); err != nil {
			return fmt.Errorf("formatting HDFS: %w\n%s", err, output)
		}
	}
	for _, name := range []string{"namenode", "datanode"} {
		if err := s.start(name, name); err != nil {
			return err
		}
	}
	return s.await(ctx, func() bool {
		var answer struct {
			Beans []struct{ NumLiveDataNodes, CapacityTotal int64 }
		}
		getJSON(ctx, "http://"+s.address(nameNodeWebPort)+"/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState", &answer)
		return len(answer.Beans) == 1 && answer.Beans[0].NumLiveDataNodes > 0 && answer.Beans[0].CapacityTotal > 0
	})
}

// HDFS is the URL of the file system that StartHDFS starts.
func (s *Site) HDFS() string { return "hdfs://" + s.address(nameNodePort) }

// StartYARN writes the files, and returns once a resource manager has up to four nodes on the host "localhost".
func (s *Site) StartYARN(ctx context.Context, nodes int) error {
	if nodes > maxNodes {
		return fmt.Errorf("a site has ports for %d nodes, not %d", maxNodes, nodes)
	}
	// Each node fills these in from its own system properties. Clients and masters read the same file, and skip them.
	for key, value := range (Settings{
		"hostname": "localhost", "address": "localhost:${node.port}", "localizer.address": "localhost:${node.localizer}",
		"webapp.address": "localhost:${node.web}", "local-dirs": "${node.home}/local", "log-dirs": "${node.home}/logs",
		"recovery.dir": "${node.home}/recovery", "remote-app-log-dir": filepath.Join(s.Dir, "kept-logs"),
	}) {
		s.Files["yarn-site.xml"]["yarn.nodemanager."+key] = value
	}
	if err := s.Write(); err != nil {
		return err
	}
	if err := s.start("resourcemanager", "resourcemanager"); err != nil {
		return err
	}
	for n := range nodes {
		name, port := "node"+strconv.Itoa(n), s.firstPort+firstNodePort+n*portsPerNode
		if err := s.start(name, "nodemanager", "-Dnode.home="+filepath.Join(s.Dir, name),
			fmt.Sprint("-Dnode.port=", port), fmt.Sprint("-Dnode.localizer=", port+1), fmt.Sprint("-Dnode.web=", port+2)); err != nil {
			return err
		}
	}
	return s.await(ctx, func() bool {
		var answer struct{ ClusterMetrics *struct{ ActiveNodes int } }
		getJSON(ctx, "http://"+s.WebAddress()+"/ws/v1/cluster/metrics?user.name=yarn", &answer)
		var info struct{ ClusterInfo struct{ HaState string } } // Nodes can register before the manager has started all its parts.
		getJSON(ctx, "http://"+s.WebAddress()+"/ws/v1/cluster/info?user.name=yarn", &info)
		return answer.ClusterMetrics != nil && answer.ClusterMetrics.ActiveNodes == nodes && info.ClusterInfo.HaState == "ACTIVE"
	})
}

// RestartManager kills the resource manager and starts another. It does not wait for that to serve.
func (s *Site) RestartManager() error {
	s.daemons = slices.DeleteFunc(s.daemons, func(d *Daemon) bool {
		if d.Name != "resourcemanager" {
			return false
		}
		_ = d.Process.Kill() // It may have ended by itself.
		<-d.exited
		return true
	})
	return s.start("resourcemanager", "resourcemanager")
}

func (s *Site) start(name, subcommand string, options ...string) error {
	d := &Daemon{Name: name, log: filepath.Join(s.Dir, name+".log")}
	output, err := os.OpenFile(d.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	command := s.Command(context.Background(), subcommand)
	command.Env = append(command.Env, "HADOOP_OPTS=-Dlevel=INFO "+s.JavaOptions+" "+strings.Join(options, " "))
	command.Stdout, command.Stderr = output, output
	if d.exited, err = tether.Start(command); err != nil {
		return err
	}
	d.Process, s.daemons = command.Process, append(s.daemons, d)
	return nil
}

func (s *Site) await(ctx context.Context, ready func() bool) error {
	for deadline := time.Now().Add(startPatience); !ready(); time.Sleep(pollInterval) {
		for _, d := range s.daemons {
			select {
			case <-d.exited:
				log, _ := os.ReadFile(d.log)
				return fmt.Errorf("the %s has exited:\n%s", d.Name, log[max(0, len(log)-4096):])
			default:
			}
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("the daemons in %s did not get ready", s.Dir)
		}
	}
	return nil
}

// getJSON leaves the answer as it is if the daemon does not serve yet.
func getJSON[Answer any](ctx context.Context, url string, answer *Answer) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return
	}
	request.Close = true
	if response, err := http.DefaultClient.Do(request); err == nil {
		_ = json.NewDecoder(response.Body).Decode(answer)
		_ = response.Body.Close()
	}
}

// Stop ends the daemons, and waits until they are gone. Node managers first get time to stop their containers.
func (s *Site) Stop() {
	isNode := func(d *Daemon) bool { return strings.HasPrefix(d.Name, "node") }
	for _, d := range s.daemons {
		if isNode(d) {
			_ = d.Process.Signal(syscall.SIGTERM) // It may have ended by itself.
		}
	}
	deadline := time.Now().Add(stopPatience)
	for _, d := range slices.Backward(s.daemons) {
		if isNode(d) {
			select {
			case <-d.exited:
			case <-time.After(time.Until(deadline)):
			}
		}
		_ = d.Process.Kill()
		<-d.exited
	}
	s.daemons = nil
}
