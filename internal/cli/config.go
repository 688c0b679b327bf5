package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/clew/clew/internal/config"
)

func newConfigCommand() *cobra.Command {
	var asJSON bool
	check := &cobra.Command{
		Use:   "check [DIR]",
		Short: "Validate a configuration directory, and show its queues and the keys that clew ignores",
		Long: "Reads Hadoop's XML files in DIR (default $HADOOP_CONF_DIR) as the daemons would, without a running cluster.\n" +
			"The exit status is 0 if the configuration can be used, even with warnings.",
		Example: "  clew config check examples/conf/capacity",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.SilenceUsage = true
			dir := os.Getenv("HADOOP_CONF_DIR")
			if len(args) == 1 {
				dir = args[0]
			}
			if dir == "" {
				return errors.New("no directory to check: name one, or set HADOOP_CONF_DIR")
			}
			loaded, err := config.Load(dir)
			if asJSON {
				return errors.Join(err, writeConfigJSON(cmd.OutOrStdout(), loaded, err))
			}
			if err != nil {
				return err
			}
			return writeConfigText(cmd.OutOrStdout(), loaded)
		},
	}
	check.Flags().BoolVar(&asJSON, "json", false, "print the effective configuration, or its errors, as JSON")

	cmd := &cobra.Command{
		Use:   "config",
		Short: "Check Hadoop's configuration files",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() }, // Without it, a mistyped subcommand would succeed.
	}
	cmd.AddCommand(check)
	return cmd
}

func writeConfigText(w io.Writer, loaded *config.Loaded) error {
	if err := config.Describe(w, loaded.Cluster); err != nil {
		return err
	}
	list := func(title string, problems []config.Problem) string {
		if len(problems) == 0 {
			return ""
		}
		return fmt.Sprintf("\n%s:\n%v\n", title, config.Problems(problems))
	}
	_, err := fmt.Fprintf(w, "%s%s\nThe configuration is valid. Warnings: %d. Ignored settings: %d.\n",
		list("Ignored", loaded.Ignored), list("Warnings", loaded.Warnings), len(loaded.Warnings), len(loaded.Ignored))
	return err
}

func writeConfigJSON(w io.Writer, loaded *config.Loaded, loadErr error) error {
	report := struct {
		Valid    bool             `json:"valid"`
		Errors   []config.Problem `json:"errors"`
		Warnings []config.Problem `json:"warnings"`
		Ignored  []config.Problem `json:"ignored"`
		Cluster  json.RawMessage  `json:"cluster,omitempty"`
		Manager  *config.Manager  `json:"manager,omitempty"`
		Node     *config.Node     `json:"node,omitempty"`
		Files    config.Files     `json:"files,omitzero"`
	}{Valid: loadErr == nil, Errors: []config.Problem{}, Warnings: []config.Problem{}, Ignored: []config.Problem{}}

	if problems, ok := errors.AsType[config.Problems](loadErr); ok {
		report.Errors = problems
	} else if loadErr != nil {
		report.Errors = []config.Problem{{Message: loadErr.Error()}}
	} else {
		cluster, err := protojson.Marshal(loaded.Cluster)
		if err != nil {
			return err
		}
		report.Cluster, report.Manager, report.Node = cluster, &loaded.Manager, &loaded.Node
		report.Files = loaded.Files
		report.Warnings, report.Ignored = append(report.Warnings, loaded.Warnings...), append(report.Ignored, loaded.Ignored...)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
