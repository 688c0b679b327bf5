package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// cluster is a `clew up` with its default sizes unless flags say otherwise, in a folder of its own.
type cluster struct {
	dir, binary, url string
	daemon           *exec.Cmd
}

func build(binary string) error {
	if output, err := exec.Command("go", "build", "-o", binary, "./cmd/clew").CombinedOutput(); err != nil {
		return fmt.Errorf("building clew: %w: %s", err, output)
	}
	return nil
}

func startCluster(brokers string, flags ...string) (_ *cluster, err error) {
	dir, err := os.MkdirTemp("", "clew-bench-")
	if err != nil {
		return nil, err
	}
	c := &cluster{dir: dir, binary: filepath.Join(dir, "clew")}
	defer func() {
		if err != nil {
			c.stop()
		}
	}()
	if err := build(c.binary); err != nil {
		return nil, err
	}
	daemon := c.command("up", "--data", filepath.Join(dir, "data"), "--listen", "127.0.0.1:0")
	if daemon.Args = append(daemon.Args, flags...); brokers != "" {
		daemon.Args = append(daemon.Args, "--kafka", brokers, "--topic", filepath.Base(dir))
	}
	daemon.Stderr = os.Stderr
	stdout, err := daemon.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := daemon.Start(); err != nil {
		return nil, err
	}
	c.daemon = daemon
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("clew up ended before it was ready: %w", err)
	}
	c.url = regexp.MustCompile(`http://\S+`).FindString(line)
	return c, nil
}

func (c *cluster) command(args ...string) *exec.Cmd {
	cmd := exec.Command(c.binary, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + c.dir, "CLEW_RM=" + c.url, "CLEW_TOKEN_FILE=" + filepath.Join(c.dir, "data", "admin.token")}
	return cmd
}

func (c *cluster) clew(args ...string) error {
	if output, err := c.command(args...).CombinedOutput(); err != nil {
		return fmt.Errorf("clew %q: %w: %s", args, err, output)
	}
	return nil
}

func (c *cluster) stop() {
	if c.daemon != nil {
		_ = c.daemon.Process.Signal(syscall.SIGTERM)
		_ = c.daemon.Wait()
	}
	_ = os.RemoveAll(c.dir)
}

// cost is what all of the cluster's processes take. Pages that they share count once for each.
type cost struct {
	residentMiB, corePercent float64
}

// watchIdle lets the cluster come to rest for a third of the time, and measures it over the whole.
func (c *cluster) watchIdle(span time.Duration) (cost, error) {
	time.Sleep(span / 3)
	_, before, err := c.sample()
	if err != nil {
		return cost{}, err
	}
	time.Sleep(span)
	resident, after, err := c.sample()
	result := cost{residentMiB: float64(resident) / (1 << 20)}
	for pid, seconds := range after {
		result.corePercent += 100 * (seconds - before[pid]) / span.Seconds()
	}
	return result, err
}

// sample reads every process that runs this cluster's own copy of the binary.
func (c *cluster) sample() (residentBytes int, cpuSeconds map[int]float64, _ error) {
	processes, err := procfs.AllProcs()
	cpuSeconds = map[int]float64{}
	for _, process := range processes {
		if executable, _ := process.Executable(); executable != c.binary {
			continue
		}
		if stat, err := process.Stat(); err == nil {
			residentBytes += stat.ResidentMemory()
			cpuSeconds[process.PID] = stat.CPUTime()
		}
	}
	return residentBytes, cpuSeconds, err
}
