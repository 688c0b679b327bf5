// Command clew is the manager, the node manager, the built-in masters and the client, in one binary.
package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/clew/clew/am/mapreduce"
	"github.com/clew/clew/am/service"
	"github.com/clew/clew/am/shell"
	"github.com/clew/clew/internal/cli"
	"github.com/clew/clew/nm"
)

func main() {
	if filepath.Base(os.Args[0]) == cli.YarnName {
		os.Exit(cli.MainAsYarn(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
	}
	// clew starts these itself. They come first, because every job waits for them.
	if len(os.Args) > 1 {
		switch os.Args[1] {
		case "nm-supervisor":
			os.Exit(nm.SupervisorMain(os.Args[2:]))
		case "service-master":
			os.Exit(service.Main(context.Background()))
		case "service-agent":
			os.Exit(service.AgentMain(context.Background(), os.Args[2:]))
		case "mapreduce-master":
			os.Exit(mapreduce.MasterMain(context.Background()))
		case "mapreduce-task":
			os.Exit(mapreduce.TaskMain(context.Background()))
		case "gang-member":
			os.Exit(shell.MemberMain(os.Args[2:]))
		case "shell-master":
			os.Exit(shell.Main(context.Background(), os.Args[2:]))
		}
	}
	os.Exit(cli.Main(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
