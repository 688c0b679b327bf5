package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/backup"
)

// clusterSource is the flags of a command that copies a cluster: its log, its key and its uploads.
type clusterSource struct {
	logSource
	keyFile, store             string
	withoutKey, withoutUploads bool
	// search looks for the commits in an embedded log that is too damaged to open.
	search bool
}

func addClusterSourceFlags(command *cobra.Command) *clusterSource {
	s, flags := &clusterSource{logSource: addLogSourceFlags(command)}, command.Flags()
	flags.Lookup("data").Usage = "the manager's data `DIR`, whether or not it runs (default: ask the running manager)"
	flags.StringVar(&s.keyFile, "key-file", "", "the cluster key's `FILE` (default: in --data, or in that of clew up)")
	flags.StringVar(&s.store, "store", "", "the manager's --store, if the uploads are at this `URL` or path")
	flags.BoolVar(&s.withoutKey, "without-key", false, "leave the cluster key out")
	flags.BoolVar(&s.withoutUploads, "without-uploads", false, "leave the uploads out")
	return s
}

// with runs a command's work on the cluster. A manager is asked if no log is named, or if it holds the lock.
func (s *clusterSource) with(ctx context.Context, work func(backup.Source) error) error {
	dir, err := s.log.dataDir()
	if err != nil {
		return err
	}
	run := func(log eventlog.Store, manager *client.Client) (err error) {
		source := backup.Source{Log: log}
		if !s.withoutKey {
			source.KeyFile = cmp.Or(s.keyFile, filepath.Join(dir, clusterKeyName))
		}
		if source.Uploads, err = s.uploads(dir, manager); err != nil {
			return err
		}
		return withKeyHint(work(source))
	}
	if !s.log.given() {
		return s.withManager(ctx, run)
	}
	log, err := openLog(ctx, s.log)
	if damage, ok := errors.AsType[*eventlog.DamagedError](err); ok && s.search && s.log.brokers == "" {
		warn(s.log.command, "%s does not open, as %s; searching all of it for commits", damage.Log, damage.Reason)
		log, err = backup.OpenRemains(ctx, damage.Log)
	}
	if errors.Is(err, eventlog.ErrInUse) {
		s.useTokenIn(dir)
		if err = s.withManager(ctx, run); api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNREACHABLE {
			return fmt.Errorf("a manager is running on %s, so it must be asked for the log; give its address with --rm: %w", dir, err)
		}
		return err
	} else if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	return run(log, nil)
}

// useTokenIn takes a data folder's own token, unless another is named or it would leave this machine.
func (s *clusterSource) useTokenIn(dir string) {
	c := s.connection
	managers := splitList(cmp.Or(c.managers, os.Getenv("CLEW_RM"), defaultManager))
	if cmp.Or(c.tokenFile, os.Getenv("CLEW_TOKEN_FILE")) == "" && !slices.ContainsFunc(managers, func(m string) bool { return !isLoopback(m) }) {
		c.tokenFile = filepath.Join(dir, adminTokenName)
	}
}

func (s *clusterSource) uploads(dir string, manager *client.Client) (backup.Uploads, error) {
	const remedy = "give the manager's --data or --store, or go --without-uploads"
	switch {
	case s.withoutUploads:
		return nil, nil
	case s.store == "" && manager != nil:
		return managerUploads{manager}, nil
	case s.store == "" && s.log.data == "":
		return nil, errors.New("the uploads are not in Kafka; " + remedy)
	}
	store := cmp.Or(s.store, filepath.Join(dir, "store"))
	uploads, err := backup.OpenStore(store)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a manager's store; %s", store, remedy)
	}
	return uploads, err
}

type managerUploads struct{ manager *client.Client }

func (u managerUploads) List(ctx context.Context) ([]string, error) {
	response, err := u.manager.ListUploads(ctx, &api.ListUploadsRequest{})
	return response.GetDigests(), err
}

func (u managerUploads) Open(ctx context.Context, digest string) (io.ReadCloser, error) {
	return u.manager.Download(ctx, digest)
}
