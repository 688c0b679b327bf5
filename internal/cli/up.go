package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/web"
	"github.com/clew/clew/nm"
	"github.com/clew/clew/rm"
)

const (
	// maxLocalNodes is far more than one machine has use for. Each has a port and a supervisor process.
	maxLocalNodes = 256
	// shutdownPatience is how long nodes get to stop their containers, beyond the time between TERM and KILL.
	shutdownPatience = 15 * time.Second
)

func newUpCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "up",
		Short: "Run a manager and its nodes on this machine",
		Long: "Runs a whole cluster in the foreground. With no flags, the other commands find it by themselves.\n" +
			"Ctrl-C or SIGTERM stops its containers too. After SIGKILL they go on, and the same command adopts them.",
		Example: "  clew up\n  clew up --nodes 3 --node-memory 4096 --node-vcores 4 --conf /etc/hadoop/conf",
		Args:    noArguments,
	}
	manager, node := addManagerFlags(command), addNodeFlags(command, "node-", "80% of the machine's, shared among the nodes")
	count := command.Flags().Int("nodes", 1, "run `N` node managers")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *count < 0 || *count > maxLocalNodes {
			return fmt.Errorf("--nodes %d is out of range; give 0 to %d", *count, maxLocalNodes)
		}
		options, err := manager.options(command)
		if err != nil {
			return err
		}
		return serveCluster(command, options, node, *count)
	}
	return command
}

func serveCluster(command *cobra.Command, options rm.Options, node *nodeFlags, count int) error {
	ctx, stop := untilSignal(command.Context(), count > 0)
	defer stop()
	c, err := startCluster(ctx, options, node, count)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	go shrinkWhenIdle(ctx)
	go fitHeadroom(ctx)
	if err = write(command, "clew is ready at "+c.manager.URL()+"\n"); err == nil {
		if command.Name() == "up" { // What `clew rm` says is usually kept where others read it.
			_, _ = fmt.Fprintf(command.ErrOrStderr(), "Open its pages, signed in (the link works for an hour): %s\n", c.pages.OwnersLink(c.manager.AdminToken()))
		}
		select {
		case <-ctx.Done():
		case err = <-c.failed:
		}
	}
	// A daemon's own fault kills no container.
	return errors.Join(err, c.stop(ctx.Err() != nil))
}

// localCluster is a manager and its nodes, in this process.
type localCluster struct {
	manager   *rm.Manager
	pages     *web.Site
	nodes     []*nm.Node
	killGrace time.Duration
	failed    chan error // Hears of each daemon that stops by itself.
}

// startCluster returns once every node has registered.
func startCluster(ctx context.Context, options rm.Options, flags *nodeFlags, count int) (*localCluster, error) {
	var node nm.Options
	var gpus []int
	if count > 0 {
		loaded, err := config.Load(options.ConfDir) // The manager reports its warnings.
		if err != nil {
			return nil, err
		}
		if node, err = flags.options(loaded.Node, count); err != nil {
			return nil, err
		}
		node.CacheBytes, node.LogsStayLocal = loaded.Files.CacheBytes, loaded.Files.LogsStayLocal || flags.fleeting
		if gpus, err = findGPUs(ctx, loaded.Node.GPUs, options.Logger); err != nil {
			return nil, err
		}
	}
	options.Adapters = managerAdapters(flags.fleeting)
	pages := &web.Site{}
	if !flags.fleeting {
		options.Adapters = append(options.Adapters, pages.Mount)
	}
	manager, err := rm.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	c := &localCluster{manager: manager, pages: pages, killGrace: node.KillGrace, failed: make(chan error, count+1)}
	c.watch("the manager", manager)
	node.Managers, node.Token, node.User, node.Logger = []string{manager.URL()}, manager.NodeToken(), userName(), options.Logger
	for number := 1; number <= count; number++ {
		node.DataDir = filepath.Join(options.DataDir, "nodes", strconv.Itoa(number))
		own, err := withGPUs(node, gpus, number-1, count)
		if err != nil {
			return nil, errors.Join(err, c.stop(false))
		}
		started, err := nm.Start(ctx, own)
		if err != nil {
			return nil, errors.Join(err, c.stop(false))
		}
		c.nodes = append(c.nodes, started)
		c.watch("node "+started.ID(), started)
	}
	return c, nil
}

func (c *localCluster) watch(name string, daemon interface {
	Done() <-chan struct{}
	Err() error
}) {
	go func() {
		if <-daemon.Done(); daemon.Err() != nil {
			c.failed <- fmt.Errorf("%s stopped: %w", name, daemon.Err())
		}
	}()
}

// stop closes the nodes and then the manager, which must hear how their containers ended.
func (c *localCluster) stop(containersToo bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.killGrace+shutdownPatience)
	defer cancel()
	errs := make([]error, len(c.nodes))
	var stopping sync.WaitGroup
	for i, node := range c.nodes {
		switch {
		case node.Err() != nil: // Reported through failed.
		case containersToo:
			stopping.Go(func() { errs[i] = node.Shutdown(ctx) })
		default:
			errs[i] = node.Close()
		}
	}
	stopping.Wait()
	failed := c.manager.Err() != nil
	if err := c.manager.Close(); !failed {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// withLocalCluster runs work on a cluster that nobody else can find, and removes it.
func withLocalCluster(ctx context.Context, log io.Writer, conf, otlp string, work func(manager, patient *client.Client) error) error {
	dir, err := os.MkdirTemp("", "clew-local-")
	if err != nil {
		return err
	}
	c, err := startCluster(ctx, rm.Options{DataDir: dir, Store: filepath.Join(dir, "store"), Listen: "127.0.0.1:0", ConfDir: conf, OTLP: otlp, Auth: rm.AuthToken,
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))}, &nodeFlags{fleeting: true}, 1)
	if err != nil && ctx.Err() != nil {
		err = errInterrupted
	} else if err == nil {
		err = withClients(client.Options{Managers: []string{c.manager.URL()}, Token: c.manager.AdminToken()}, work)
		err = errors.Join(err, c.stop(true))
	}
	return errors.Join(err, removeTree(dir))
}

// removeTree also removes the folders that a task or an archive left read-only.
func removeTree(dir string) error {
	_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
