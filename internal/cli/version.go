package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/version"
)

func newVersionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the version", Args: noArguments}
	asJSON := addJSONFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *asJSON {
			return render.JSONLine(command.OutOrStdout(), struct {
				Version      string `json:"version"`
				FeatureLevel int    `json:"featureLevel"`
				Go           string `json:"go"`
			}{version.String(), cluster.FeatureLevel, runtime.Version()})
		}
		return write(command, fmt.Sprintf("clew %s, feature level %d, built with %s\n", version.String(), cluster.FeatureLevel, runtime.Version()))
	}
	return command
}
