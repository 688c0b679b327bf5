package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/backup"
	"github.com/clew/clew/internal/kafkaconf"
	"github.com/clew/clew/rm"
)

// logFlags name a log that a command reads by itself, with no manager.
type logFlags struct {
	command                           *cobra.Command
	data, brokers, topic, kafkaConfig string
}

func addLogFlags(command *cobra.Command) *logFlags {
	f := &logFlags{command: command}
	command.Flags().StringVar(&f.data, "data", "", "read the embedded log in this data `DIR`, with no manager")
	command.Flags().StringVar(&f.brokers, "kafka", "", "read the log from these `BROKERS`, with no manager")
	command.Flags().StringVar(&f.topic, "topic", rm.DefaultTopic, "the `NAME` of the topic, with --kafka")
	addKafkaConfigFlag(command, &f.kafkaConfig)
	return f
}

func addKafkaConfigFlag(command *cobra.Command, path *string) {
	command.Flags().StringVar(path, "kafka-config", "", "a Kafka client's properties `FILE`, for TLS and SASL")
}

// given reports whether the user named a log. A flag that is empty counts, and is refused: an unset
// variable in a script must not lead to another log.
func (f *logFlags) given() bool {
	return slices.ContainsFunc([]string{"data", "kafka", "topic", "kafka-config"}, f.command.Flags().Changed)
}

// dataDir returns --data, or the folder of clew up.
func (f *logFlags) dataDir() (string, error) {
	if f.data == "" && f.command.Flags().Changed("data") {
		return "", errors.New("--data is empty; name the manager's data folder")
	}
	return dataDir(f.data)
}

// kafka returns the topic that the flags name, or nil.
func (f *logFlags) kafka() (*eventlog.KafkaOptions, error) {
	options := &eventlog.KafkaOptions{Brokers: splitList(f.brokers), Topic: f.topic}
	switch {
	case len(options.Brokers) > 0:
	case f.command.Flags().Changed("kafka"):
		return nil, errors.New("--kafka is empty; name the brokers, as in --kafka k1:9092,k2:9092")
	case f.topic != rm.DefaultTopic:
		return nil, errors.New("--topic goes only with --kafka")
	case f.kafkaConfig != "":
		return nil, errors.New("--kafka-config goes only with --kafka")
	default:
		return nil, nil
	}
	warnings, err := kafkaconf.Apply(f.kafkaConfig, options)
	for _, warning := range warnings {
		warn(f.command, "%s", warning)
	}
	return options, err
}

// openLog opens a log for reading only. As for a manager, --kafka wins over --data.
func openLog(ctx context.Context, f *logFlags) (eventlog.Store, error) {
	switch kafka, err := f.kafka(); {
	case err != nil:
		return nil, err
	case kafka != nil:
		kafka.ReadOnly = true
		return eventlog.OpenKafka(ctx, *kafka)
	case f.data == "":
		return nil, errors.New("name the log with --data DIR or --kafka BROKERS")
	}
	if err := backup.CheckEmbedded(f.data); err != nil {
		return nil, err
	}
	store, err := eventlog.OpenEmbeddedReadOnly(filepath.Join(f.data, "log"))
	if errors.Is(err, eventlog.ErrInUse) {
		return nil, fmt.Errorf("%w: a manager is running on %s; drop --data to ask that manager, or stop it", eventlog.ErrInUse, f.data)
	} else if errors.Is(err, eventlog.ErrNoLog) {
		return nil, fmt.Errorf("%w, or add --kafka if the log is there", err)
	}
	return store, err
}
