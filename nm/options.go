package nm

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/nm/internal/supervisor"
)

const (
	defaultListen       = "127.0.0.1:0"
	defaultKillGrace    = 2 * time.Second
	defaultLogCapBytes  = 1 << 30
	defaultLogRetention = 7 * 24 * time.Hour
	// minLogCapBytes leaves stdout and stderr several blocks each.
	minLogCapBytes = 64 << 10
)

// defaultEnvWhitelist is YARN's.
var defaultEnvWhitelist = []string{
	"JAVA_HOME", "HADOOP_COMMON_HOME", "HADOOP_HDFS_HOME", "HADOOP_CONF_DIR", "CLASSPATH_PREPEND_DISTCACHE",
	"HADOOP_YARN_HOME", "HADOOP_HOME", "PATH", "LANG", "TZ",
}

// Options configure a node. DataDir, Managers and Capacity are required.
type Options struct {
	// DataDir holds the node's state, working folders and logs. One node uses it at a time.
	DataDir string
	// Listen is HOST:PORT, by default 127.0.0.1:0. Port 0 is the port of the last run, or any free one.
	Listen string
	// Host is the name in the node's id. It defaults to that of Listen or, if that
	// is every address, to the machine's.
	Host string
	// Managers are the URLs of the cluster's managers. Masters get them as CLEW_RM.
	Managers []string
	// Token is a node's or an administrator's. Under simple authentication, User takes its place.
	Token, User string

	Capacity    *api.Resource
	Rack, Label string
	// Version is shown in the list of nodes.
	Version string

	// TLSCert and TLSKey are PEM files. With them the port speaks HTTPS.
	TLSCert, TLSKey string

	Limits Limits
	Users  Users
	// GPUs are the indices, as nvidia-smi counts, of those in Capacity's GPUResource. They default to the first ones.
	GPUs          []int
	Disk          DiskCheck
	HealthScripts []HealthScript

	// EnvWhitelist names the variables of this process that containers get. Nil means YARN's list.
	EnvWhitelist []string
	// AdminEnv is for shell launches: each value follows the launch's own after a colon, and is expanded as that is.
	AdminEnv map[string]string
	// HadoopConfDir says where fs.defaultFS and HDFS's name nodes are. It is read anew for each launch that needs it.
	// Containers get it as HADOOP_CONF_DIR, if that is in the whitelist and this process lacks it.
	HadoopConfDir string
	// KillGrace is the time between TERM and KILL, by default 2 s.
	KillGrace time.Duration
	// LogCapBytes bounds one container's logs on disk, by default at 1 GiB. Negative means no cap.
	LogCapBytes int64
	// LogRetention is how long logs are kept after their application, by default 7 days.
	LogRetention time.Duration
	// LogsStayLocal keeps the node from sending ended containers' logs to the manager's store.
	LogsStayLocal bool
	// CacheBytes is the size past which shared copies of files that are not in use are removed, by default 10 GiB.
	CacheBytes int64

	// Adapters are how clew's own command adds Hadoop's protocols and services to the node.
	Adapters []adapter.NodeAdapter `json:"-"`

	// Executable is the program of a built-in launch. It defaults to this process's.
	Executable string
	// SupervisorCommand starts a process that calls SupervisorMain with the arguments
	// that follow these. It defaults to this process's executable and "nm-supervisor".
	SupervisorCommand []string
	// Logger defaults to slog's.
	Logger *slog.Logger
}

func (o Options) withDefaults() (Options, error) {
	switch {
	case runtime.GOOS != "linux":
		return o, errors.New("a node runs only on Linux: start it there, and point CLEW_RM at its cluster")
	case o.DataDir == "":
		return o, errors.New("a node needs a data folder: give one with --data")
	case o.Capacity.GetMemoryMb() <= 0 || o.Capacity.GetVcores() <= 0:
		return o, errors.New("a node needs some memory and vcores to offer: set --memory and --vcores above 0")
	case o.LogCapBytes > 0 && o.LogCapBytes < minLogCapBytes:
		return o, fmt.Errorf("a log cap of %d bytes is too small: give at least %d", o.LogCapBytes, minLogCapBytes)
	case o.KillGrace < 0 || o.LogRetention < 0:
		return o, errors.New("the kill grace and the log retention cannot be negative")
	}
	self, err := os.Executable()
	if err != nil {
		return o, err
	}
	if o.GPUs, err = o.offeredGPUs(); err != nil {
		return o, err
	}
	if o.HadoopConfDir != "" {
		if o.HadoopConfDir, err = filepath.Abs(o.HadoopConfDir); err != nil {
			return o, err
		}
	}
	if o.EnvWhitelist == nil {
		o.EnvWhitelist = defaultEnvWhitelist
	}
	if len(o.SupervisorCommand) == 0 {
		o.SupervisorCommand = []string{self, "nm-supervisor"}
	}
	o.Executable = cmp.Or(o.Executable, self)
	o.Listen = cmp.Or(o.Listen, defaultListen)
	o.KillGrace = cmp.Or(o.KillGrace, defaultKillGrace)
	o.LogCapBytes = max(0, cmp.Or(o.LogCapBytes, defaultLogCapBytes))
	o.LogRetention = cmp.Or(o.LogRetention, defaultLogRetention)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o, nil
}

// makeDataDir returns the folder's real path, which is what /proc shows of a container's.
func makeDataDir(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("cannot create the data folder; choose another with --data: %w", err)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// SupervisorMain is the process that forks a node's containers and outlives its
// node manager. Call it on the main goroutine, and exit with its result.
func SupervisorMain(args []string) int { return supervisor.Main(args) }
