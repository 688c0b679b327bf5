package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/version"
	"github.com/clew/clew/nm"
)

// daemonFlags are those of up, rm and nm alike.
type daemonFlags struct {
	data, listen, conf, logLevel string
}

func addDaemonFlags(command *cobra.Command, data, listen string) *daemonFlags {
	f, flags := &daemonFlags{}, command.Flags()
	flags.StringVar(&f.data, "data", "", "keep all state in this `DIR` (default "+data+")")
	flags.StringVar(&f.listen, "listen", "", "serve on this `HOST:PORT` (default: as --conf says, or "+listen+")")
	flags.StringVar(&f.conf, "conf", "", "the `DIR` of Hadoop's XML files (default $HADOOP_CONF_DIR)")
	flags.StringVar(&f.logLevel, "log-level", "info", "print messages from this `LEVEL` up: debug, info, warn or error")
	return f
}

func (f *daemonFlags) confDir(command *cobra.Command) string {
	if command.Flags().Changed("conf") {
		return f.conf
	}
	return os.Getenv("HADOOP_CONF_DIR")
}

func (f *daemonFlags) logger(to io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.logLevel)) != nil {
		return nil, fmt.Errorf("--log-level %.100q is not a level; give debug, info, warn or error", f.logLevel)
	}
	return slog.New(slog.NewTextHandler(to, &slog.HandlerOptions{Level: level})), nil
}

// nodeFlags say what a node offers.
type nodeFlags struct {
	prefix           string
	changed          func(name string) bool
	memoryMB, vcores int64
	resources        []string
	fleeting         bool // The store is removed with the node, so logs are not sent to it.
}

func addNodeFlags(command *cobra.Command, prefix, memoryDefault string) *nodeFlags {
	f, flags := &nodeFlags{prefix: prefix, changed: command.Flags().Changed}, command.Flags()
	flags.Int64Var(&f.memoryMB, prefix+"memory", 0, "the memory that a node offers, in `MB` (default "+memoryDefault+")")
	flags.Int64Var(&f.vcores, prefix+"vcores", 0, "offer `N` vcores (default: the machine's cores, and at least 8)")
	flags.StringArrayVar(&f.resources, prefix+"resource", nil, "offer `NAME=N` of a named resource (repeatable)")
	return f
}

// options settles each value from its flag, or else the files, or else the machine, whose memory a
// number of nodes share.
func (f *nodeFlags) options(files config.Node, sharers int) (nm.Options, error) {
	named, err := namedResources(f.resources)
	for name, value := range map[string]int64{"memory": f.memoryMB, "vcores": f.vcores} {
		if err == nil && f.changed != nil && f.changed(f.prefix+name) {
			err = atLeastOne("--"+f.prefix+name, value)
		}
	}
	if err != nil {
		return nm.Options{}, err
	}
	capacity := &api.Resource{MemoryMb: cmp.Or(f.memoryMB, files.MemoryMB), Named: map[string]int64{},
		Vcores: cmp.Or(f.vcores, files.Vcores, int64(max(minVcores, runtime.NumCPU())))}
	maps.Copy(capacity.Named, files.Resources)
	maps.Copy(capacity.Named, named)
	if capacity.MemoryMb == 0 {
		total, err := machineMemoryMB(os.DirFS("/"))
		if err != nil {
			return nm.Options{}, fmt.Errorf("%w; give --%smemory", err, f.prefix)
		}
		capacity.MemoryMb = max(1, total*offeredPercent/100/int64(max(1, sharers)))
	}
	if sharers > 1 || f.fleeting { // A fixed port is for a machine's one node.
		files.Shuffle.Port = 0
	}
	options := nm.Options{
		Capacity: capacity, Label: files.Label, Version: version.String(), Adapters: nodeAdapters(files), HadoopConfDir: files.ConfDir,
		EnvWhitelist: files.EnvWhitelist, AdminEnv: files.AdminEnv,
		KillGrace: files.KillGrace, LogCapBytes: files.LogCapBytes, LogRetention: files.LogRetention,
		Disk: nm.DiskCheck(files.Disk),
		Limits: nm.Limits{
			Cgroups:      map[string]nm.CgroupUse{"off": nm.CgroupsNever, "required": nm.CgroupsRequired}[files.Limits.Cgroups],
			IgnoreMemory: files.Limits.IgnoreMemory, CPUPercent: files.Limits.CPUPercent, StrictCPU: files.Limits.StrictCPU, SampleInterval: files.Limits.SampleInterval,
		},
	}
	for _, script := range files.HealthScripts {
		options.HealthScripts = append(options.HealthScripts, nm.HealthScript(script))
	}
	return options, nil
}

// userFlags say whom a node that stands alone runs containers as.
type userFlags struct {
	runAs     string
	allowRoot bool
}

func addUserFlags(command *cobra.Command) *userFlags {
	f := &userFlags{}
	command.Flags().StringVar(&f.runAs, "run-as", "", "run all containers as this `USER` (default: under root, each as its submitter)")
	command.Flags().BoolVar(&f.allowRoot, "allow-root", false, "run the containers that root submits, as root")
	command.MarkFlagsMutuallyExclusive("run-as", "allow-root")
	return f
}

func (f *userFlags) users(files config.Users, logger *slog.Logger) nm.Users {
	if os.Geteuid() != 0 {
		if files.RunAs != "" && f.runAs == "" {
			logger.Warn("containers run as the node manager's own user: only root can run them as the one that --conf names", "named", files.RunAs)
		}
		return nm.Users{RunAs: f.runAs}
	}
	users := nm.Users{RunAs: cmp.Or(f.runAs, files.RunAs), AsSubmitter: true, MinUID: files.MinUID, Allowed: files.Allowed, Banned: files.Banned}
	if f.allowRoot {
		users.Allowed, users.Banned = append(users.Allowed, "root"), slices.DeleteFunc(users.Banned, func(name string) bool { return name == "root" })
	}
	return users
}

func newNMCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "nm",
		Short:   "Run a node manager",
		Long:    "Offers this machine to a cluster. Stopping it leaves its containers running, and the same command adopts them.",
		Example: "  clew nm --rm http://rm1:8088,http://rm2:8088 --token-file node.token --data /var/lib/clew --listen 0.0.0.0:8042",
		Args:    noArguments,
	}
	daemon := addDaemonFlags(command, "~/.local/state/clew/nm", "a free port on 127.0.0.1, which it keeps")
	node, connection := addNodeFlags(command, "", "80% of the machine's"), addConnectionFlags(command)
	host := command.Flags().String("host", "", "the `NAME` by which others reach this node (default: that of --listen)")
	rack := command.Flags().String("rack", "", "the node's `RACK`, such as /r1")
	label := command.Flags().String("label", "", "the node's `LABEL`")
	users := addUserFlags(command)
	certificate := command.Flags().String("tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	key := command.Flags().String("tls-key", "", "the PEM `FILE` with the certificate's key")
	command.RunE = func(command *cobra.Command, _ []string) error {
		logger, err := daemon.logger(command.ErrOrStderr())
		if err != nil {
			return err
		}
		loaded, err := config.Load(daemon.confDir(command))
		if err != nil {
			return err
		}
		if count := len(loaded.Warnings) + len(loaded.Ignored); count > 0 {
			logger.Warn("some settings are ignored or doubtful; `clew config check` lists them", "count", count)
		}
		files := loaded.Node
		options, err := node.options(files, 1)
		if err != nil {
			return err
		}
		connection.managers = cmp.Or(connection.managers, os.Getenv("CLEW_RM"), strings.Join(files.Managers, ","))
		caller, err := connection.options()
		if err != nil {
			return err
		}
		if options.DataDir, err = dataDir(daemon.data); err != nil {
			return err
		} else if daemon.data == "" {
			options.DataDir = filepath.Join(options.DataDir, "nm")
		}
		options.CacheBytes, options.LogsStayLocal = loaded.Files.CacheBytes, loaded.Files.LogsStayLocal
		options.Managers, options.Token, options.User, options.Logger = caller.Managers, caller.Token, caller.User, logger
		options.Listen, options.Host = cmp.Or(daemon.listen, files.Listen), cmp.Or(*host, files.Host)
		options.Rack = cmp.Or(*rack, files.Rack(nodeNames(options)...))
		if options.Rack != "" {
			options.Rack = "/" + strings.TrimPrefix(options.Rack, "/")
		}
		if command.Flags().Changed("label") {
			options.Label = *label
		}
		options.TLSCert, options.TLSKey, options.Users = *certificate, *key, users.users(files.Users, logger)
		// Not under up: a developer's full disk must not make the first job wait.
		options.Disk.FullPercent = cmp.Or(options.Disk.FullPercent, config.DefaultFullPercent)
		return connection.withTokenHint(serveNode(command, options, files.GPUs))
	}
	return command
}

// nodeNames returns the names under which a topology table may list the node.
func nodeNames(options nm.Options) []string {
	listening, _, _ := net.SplitHostPort(cmp.Or(options.Listen, "127.0.0.1:0"))
	machine, _ := os.Hostname()
	return []string{options.Host, listening, machine}
}

func serveNode(command *cobra.Command, options nm.Options, gpus config.GPUs) error {
	ctx, stop := untilSignal(command.Context(), false)
	defer stop()
	found, err := findGPUs(ctx, gpus, options.Logger)
	if err == nil {
		options, err = withGPUs(options, found, 0, 1)
	}
	if err != nil {
		return unlessStopped(ctx, err)
	}
	node, err := nm.Start(ctx, options)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	go shrinkWhenIdle(ctx)
	if err = write(command, "clew node "+node.ID()+" is ready\n"); err == nil {
		select {
		case <-ctx.Done():
		case <-node.Done():
		}
	}
	return errors.Join(err, node.Close())
}

// unlessStopped drops the error of a start that a signal cut short: a daemon that is told to stop has not failed.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
