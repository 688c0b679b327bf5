package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/remotelog"
)

// logSource is the flags of a command that reads the whole log: from --data, from --kafka or,
// given neither, through the running manager.
type logSource struct {
	log        *logFlags
	connection *connection
}

func addLogSourceFlags(command *cobra.Command) logSource {
	return logSource{addLogFlags(command), addConnectionFlags(command)}
}

// with runs a command's work on the log, which is open for reading only.
func (s logSource) with(ctx context.Context, work func(eventlog.Store) error) error {
	if !s.log.given() {
		return s.withManager(ctx, func(store eventlog.Store, _ *client.Client) error { return work(store) })
	}
	if s.connection.managers != "" {
		return errors.New("--rm asks a manager, and --data or --kafka reads the log without one; give one or the other")
	}
	store, err := openLog(ctx, s.log)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	return work(store)
}

func (s logSource) withManager(ctx context.Context, work func(eventlog.Store, *client.Client) error) error {
	return s.connection.with(func(manager *client.Client) error {
		store, err := remotelog.Open(ctx, manager)
		if api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNREACHABLE && !s.log.given() {
			return fmt.Errorf("%w; to read the log with no manager, give --data DIR or --kafka BROKERS", err)
		} else if err != nil {
			return err
		}
		defer func() { _ = store.Close() }()
		return work(store, manager)
	})
}
