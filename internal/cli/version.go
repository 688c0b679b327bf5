package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cluster"
)

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func newVersionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the version", Args: noArguments}
	asJSON := addJSONFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *asJSON {
			return render.JSONLine(command.OutOrStdout(), struct {
				Version      string `json:"version"`
				FeatureLevel int    `json:"featureLevel"`
				Go           string `json:"go"`
			}{version(), cluster.FeatureLevel, runtime.Version()})
		}
		return write(command, fmt.Sprintf("clew %s, feature level %d, built with %s\n", version(), cluster.FeatureLevel, runtime.Version()))
	}
	return command
}
