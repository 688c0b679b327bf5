package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/audit"
	"github.com/clew/clew/internal/backup"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/text"
)

func newLogCommand() *cobra.Command {
	return parentCommand("log", "Move the event log to Kafka, or salvage a damaged one (containers' output is under logs)",
		newMigrateCommand(), newSalvageCommand())
}

func newMigrateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "migrate",
		Short: "Move the embedded log of a stopped manager to a new topic",
		Long: "Verifies the log and copies it, with the same hashes. Running containers are kept.\n" +
			"The old log stays in the data folder, and no manager starts on it again.",
		Example: "  clew log migrate --data /var/lib/clew --kafka k1:9092,k2:9092",
		Args:    noArguments,
	}
	asJSON, log := addJSONFlag(command), addLogFlags(command)
	command.Flags().Lookup("data").Usage = "the manager's data `DIR` (default that of clew up)"
	command.Flags().Lookup("kafka").Usage = "move the log to these `BROKERS`"
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		var target backup.Target
		if target.Data, err = log.dataDir(); err != nil {
			return err
		}
		if target.Kafka, err = log.kafka(); err != nil {
			return err
		} else if target.Kafka == nil {
			return errors.New("name the brokers, as in --kafka k1:9092,k2:9092")
		}
		result, err := backup.Migrate(command.Context(), target.Data, *target.Kafka, progressTo(command))
		if err != nil {
			return err
		}
		if *asJSON {
			return render.JSONLine(command.OutOrStdout(), headOf(result.Head))
		}
		return write(command, text.Lines("Moved the log. "+startWith(target, log)+"\n"+describeHead(result.Head)))
	}
	return command
}

func newSalvageCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "salvage",
		Short: "Copy what comes before the first bad commit to a new log, and say what is lost",
		Long: "Makes a data folder with the valid part of the log, the key and the uploads. The damaged log is not changed.\n" +
			givenUpHelp,
		Example: `  clew log salvage --data /var/lib/clew --to /var/lib/clew-new
  clew log salvage --data /var/lib/clew --kafka k1:9092 --to /var/lib/clew-new --to-topic clew2`,
		Args: noArguments,
	}
	asJSON, source := addJSONFlag(command), addClusterSourceFlags(command)
	source.search = true
	to := command.Flags().String("to", "", "the new data `DIR`")
	toTopic := command.Flags().String("to-topic", "", "put the new log in the topic with this `NAME`, on the same --kafka (default: in --to)")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		target := backup.Target{User: userName()}
		if *to == "" {
			return errors.New("name the new data folder with --to DIR")
		} else if target.Data, err = dataDir(*to); err != nil {
			return err
		}
		if command.Flags().Changed("to-topic") {
			if target.Kafka, err = source.log.kafka(); err != nil {
				return err
			} else if target.Kafka == nil {
				return errors.New("--to-topic goes only with --kafka; salvage an embedded log to a folder, and then use `clew log migrate`")
			}
			target.Kafka.Topic = *toTopic
		}
		return source.with(command.Context(), func(cluster backup.Source) error {
			result, damage, err := backup.Salvage(command.Context(), cluster, target, progressTo(command))
			if err != nil {
				return err
			}
			title := "Salvaged the valid part. "
			if damage == nil {
				title = "The log is whole, and all of it was copied. "
			}
			return printCopy(command, *asJSON, title+startWith(target, source.log), result, damage)
		})
	}
	return command
}

type lossJSON struct {
	FromSlot       eventlog.Slot `json:"fromSlot"`
	Reason         string        `json:"reason"`
	Unreadable     uint64        `json:"unreadableRecords"`
	LastSlot       eventlog.Slot `json:"lastSlot,omitempty"`
	LastTime       string        `json:"lastTime,omitempty"`
	Commits        uint64        `json:"commits"`
	Events         uint64        `json:"events"`
	Submitted      uint64        `json:"applicationsSubmitted"`
	FirstSubmitted string        `json:"firstSubmitted,omitempty"`
	LastSubmitted  string        `json:"lastSubmitted,omitempty"`
	Finished       uint64        `json:"applicationsFinished"`
	Ended          uint64        `json:"containersEnded"`
}

func lossOf(damage *backup.Damage) *lossJSON {
	if damage == nil {
		return nil
	}
	loss := damage.Loss
	lost := &lossJSON{
		FromSlot: damage.Fault.Slot, Reason: damage.Fault.Reason, Unreadable: loss.Unreadable, LastSlot: loss.Last.Slot,
		Commits: loss.Commits, Events: loss.Events, Submitted: loss.Submitted, FirstSubmitted: loss.FirstSubmitted,
		LastSubmitted: loss.LastSubmitted, Finished: loss.Finished, Ended: loss.Ended,
	}
	if loss.Commits > 0 {
		lost.LastTime = audit.UTC(loss.Last.TimeMs)
	}
	return lost
}

func describeLoss(damage *backup.Damage) string {
	if damage == nil {
		return ""
	}
	const indent = "            "
	loss := damage.Loss
	words := fmt.Sprintf("Lost:       everything from slot %d on, where %s\n", damage.Fault.Slot, text.Line(damage.Fault.Reason))
	if loss.Unreadable > 0 {
		words += fmt.Sprintf("%s%s that cannot be read, whose events are not counted\n", indent, counted(loss.Unreadable, "record"))
	}
	if loss.Commits > 0 {
		words += fmt.Sprintf("%s%s with %s, through slot %d, of %s\n%sthe ends of %s, and the bills of %s\n",
			indent, counted(loss.Commits, "commit"), counted(loss.Events, "event"), loss.Last.Slot, render.Time(loss.Last.TimeMs),
			indent, counted(loss.Finished, "application"), counted(loss.Ended, "container"))
	}
	if loss.Submitted > 0 {
		words += fmt.Sprintf("%s%s, from %s to %s\n", indent, counted(loss.Submitted, "submission"), text.Line(loss.FirstSubmitted), text.Line(loss.LastSubmitted))
	}
	return words
}
