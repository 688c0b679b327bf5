package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clew/clew/internal/backup"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/text"
)

const givenUpHelp = "The cluster may have gone on since, so unfinished applications are killed, and nodes stop their containers and join again."

func oneBackup(command *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("give the backup's folder, as in `%s /backups/clew`", command.CommandPath())
	}
	return nil
}

func newBackupCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "backup FOLDER",
		Short: "Copy the log, the cluster key and the uploads to a folder, or bring such a copy up to date",
		Long: "The cluster may be running. The key is read from --data or --key-file, and never crosses the network.\n" +
			"Whoever can read the backup can act as an administrator, so keep it as you keep the key.",
		Example: `  clew backup /backups/clew --data /var/lib/clew
  clew backup /backups/clew --data /var/lib/clew --kafka k1:9092
  clew backup /backups/clew --rm https://rm1:8088 --key-file cluster.key`,
		Args: oneBackup,
	}
	asJSON, source := addJSONFlag(command), addClusterSourceFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		return source.with(command.Context(), func(cluster backup.Source) error {
			result, err := backup.Save(command.Context(), cluster, args[0], progressTo(command))
			if err != nil {
				return err
			}
			title := fmt.Sprintf("Backed up %s to %s, adding %s.", cluster.Log, args[0], counted(result.Added, "commit"))
			return printCopy(command, *asJSON, title, result, nil)
		})
	}
	return command
}

func newRestoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FOLDER",
		Short: "Verify a backup, and put it in a data folder that has no log, or in a new topic",
		Long: "Give the flags with which the manager will start. Nothing is overwritten.\n" +
			givenUpHelp,
		Example: "  clew restore /backups/clew --data /var/lib/clew\n  clew restore /backups/clew --data /var/lib/clew --kafka k1:9092 --topic clew2",
		Args:    oneBackup,
	}
	target, flags := backup.Target{User: userName()}, command.Flags()
	asJSON, log := addJSONFlag(command), addLogFlags(command)
	flags.Lookup("data").Usage = "the manager's data `DIR` (default that of clew up)"
	flags.Lookup("kafka").Usage = "put the log on these `BROKERS` (default: in --data)"
	flags.StringVar(&target.KeyFile, "key-file", "", "write the cluster key to this `FILE` (default: in --data)")
	flags.StringVar(&target.Store, "store", "", "put the uploads in the folder or S3 bucket at this `URL` or path (default: in --data)")
	flags.BoolVar(&target.KeepRunning, "keep-running", false, "let applications go on; only if the manager was stopped before the backup, and has not run since")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if target.Data, err = log.dataDir(); err != nil {
			return err
		}
		if target.Kafka, err = log.kafka(); err != nil {
			return err
		}
		result, err := backup.Restore(command.Context(), args[0], target, progressTo(command))
		if err != nil {
			return err
		}
		return printCopy(command, *asJSON, fmt.Sprintf("Restored %s. %s", args[0], startWith(target, log)), result, nil)
	}
	return command
}

// startWith says how to run a manager on a copy.
func startWith(target backup.Target, log *logFlags) string {
	words := "Start the manager with --data " + target.Data
	if target.Kafka != nil {
		words += " --kafka " + log.brokers + " --topic " + target.Kafka.Topic
	}
	return words
}

// copyJSON is the JSON of the commands that copy a cluster.
type copyJSON struct {
	headJSON
	CommitsAdded uint64          `json:"commitsAdded"`
	KeyID        string          `json:"keyId"`
	HasKey       bool            `json:"hasKey"`
	Uploads      int             `json:"uploads"`
	BadUploads   []string        `json:"badUploads,omitempty"`
	GivenUp      *backup.GivenUp `json:"givenUp,omitempty"`
	Lost         *lossJSON       `json:"lost,omitempty"`
}

func printCopy(command *cobra.Command, asJSON bool, title string, result backup.Result, damage *backup.Damage) error {
	for _, digest := range result.BadUploads {
		warn(command, "upload %s does not match its SHA-256, and was left out; an application that needs it must be submitted again", digest)
	}
	key := result.KeyID
	if !result.HasKey {
		key += ", NOT included"
		warn(command, "the copy lacks the cluster key, and no manager starts on it without key %s and all that replaced it; keep them safe by other means", result.KeyID)
	}
	if asJSON {
		return render.JSONLine(command.OutOrStdout(), copyJSON{
			headJSON: headOf(result.Head), CommitsAdded: result.Added, KeyID: result.KeyID, HasKey: result.HasKey, Uploads: result.Uploads,
			BadUploads: result.BadUploads, GivenUp: result.GivenUp, Lost: lossOf(damage),
		})
	}
	summary := fmt.Sprintf("%s\n%sKey:        %s\nUploads:    %d\n", title, describeHead(result.Head), key, result.Uploads)
	if up := result.GivenUp; up != nil {
		summary += fmt.Sprintf("Given up:   %s and %s; nodes stop their containers and join again\nNext id:    %s\n",
			render.Count(up.Nodes, "node"), render.Count(up.Containers, "container"), up.NextApplication)
		for _, id := range up.Killed {
			summary += "Killed:     " + id + "\n"
		}
	}
	return write(command, text.Lines(summary+describeLoss(damage)))
}

// withKeyHint says how to name a key that a copy could not find.
func withKeyHint(err error) error {
	if _, missing := errors.AsType[*backup.KeyError](err); missing {
		return fmt.Errorf("%w; the manager never sends it, so give its data folder with --data or the key with --key-file, or go --without-key", err)
	}
	return err
}
