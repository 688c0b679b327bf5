package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/clew/clew/rm"
)

// managerFlags are those of up and rm.
type managerFlags struct {
	*daemonFlags
	given         rm.Options
	brokers, auth string
}

func addManagerFlags(command *cobra.Command) *managerFlags {
	f := &managerFlags{daemonFlags: addDaemonFlags(command, "$XDG_STATE_HOME/clew, or ~/.local/state/clew", rm.DefaultListen)}
	flags := command.Flags()
	flags.StringVar(&f.brokers, "kafka", "", "keep the log on these `BROKERS`, comma-separated (default: in --data)")
	flags.StringVar(&f.given.Topic, "topic", rm.DefaultTopic, "the `NAME` of the topic, with --kafka")
	addKafkaConfigFlag(command, &f.given.KafkaConfig)
	flags.StringVar(&f.given.OTLP, "otlp", "", "send traces and metrics to the collector at this `URL`")
	flags.StringVar(&f.given.KeyFile, "key-file", "", "the cluster key's `FILE` (default: in --data)")
	flags.StringVar(&f.given.Store, "store", "", "keep uploads and logs in the folder, S3 bucket or HDFS at this `URL` or path (default: in --data)")
	flags.StringVar(&f.auth, "auth", "token", "how callers are known: by `token`, or simple, which believes their name")
	flags.BoolVar(&f.given.AllowInsecure, "allow-insecure", false, "allow --auth simple on an address other than loopback")
	flags.StringVar(&f.given.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	flags.StringVar(&f.given.TLSKey, "tls-key", "", "the PEM `FILE` with the certificate's key")
	return f
}

func (f *managerFlags) options(command *cobra.Command) (options rm.Options, err error) {
	options = f.given
	options.Listen, options.ConfDir, options.Brokers = f.listen, f.confDir(command), splitList(f.brokers)
	options.Auth = rm.Auth(f.auth)
	// An unset variable in a script must not start a second cluster on an embedded log.
	if len(options.Brokers) == 0 && command.Flags().Changed("kafka") {
		return options, errors.New("--kafka is empty; name the brokers, as in --kafka k1:9092,k2:9092")
	}
	if options.Logger, err = f.logger(command.ErrOrStderr()); err != nil {
		return options, err
	}
	options.DataDir, err = dataDir(f.data)
	return options, err
}

func newRMCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "rm",
		Short:   "Run a manager",
		Example: "  clew rm --data /var/lib/clew --listen 0.0.0.0:8088 --kafka k1:9092,k2:9092 --conf /etc/hadoop/conf",
		Args:    noArguments,
	}
	flags := addManagerFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		options, err := flags.options(command)
		if err != nil {
			return err
		}
		return serveCluster(command, options, &nodeFlags{}, 0)
	}
	return command
}
