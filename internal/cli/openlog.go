package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/rm"
)

// logFlags name a log that a command reads by itself, with no manager.
type logFlags struct {
	data, brokers, topic string
}

func addLogFlags(command *cobra.Command) *logFlags {
	f := &logFlags{}
	command.Flags().StringVar(&f.data, "data", "", "read the embedded log in this data `DIR`, with no manager")
	command.Flags().StringVar(&f.brokers, "kafka", "", "read the log from these `BROKERS`, with no manager")
	command.Flags().StringVar(&f.topic, "topic", rm.DefaultTopic, "the `NAME` of the topic, with --kafka")
	return f
}

// given reports whether the user named a log.
func (f *logFlags) given() bool { return f.data != "" || f.brokers != "" || f.topic != rm.DefaultTopic }

// openLog opens a log for reading only. As for a manager, --kafka wins over --data.
func openLog(ctx context.Context, f *logFlags) (eventlog.Store, error) {
	switch {
	case f.brokers != "":
		return eventlog.OpenKafka(ctx, eventlog.KafkaOptions{Brokers: splitList(f.brokers), Topic: f.topic, ReadOnly: true})
	case f.topic != rm.DefaultTopic:
		return nil, errors.New("--topic goes only with --kafka")
	case f.data == "":
		return nil, errors.New("name the log with --data DIR or --kafka BROKERS")
	}
	store, err := eventlog.OpenEmbeddedReadOnly(filepath.Join(f.data, "log"))
	if errors.Is(err, eventlog.ErrInUse) {
		return nil, fmt.Errorf("%w: a manager is running on %s; drop --data to ask that manager, or stop it", eventlog.ErrInUse, f.data)
	}
	return store, err
}
