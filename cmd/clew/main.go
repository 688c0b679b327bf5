// Command clew is the manager, the node manager, the built-in masters and the client, in one binary.
package main

import (
	"context"
	"os"

	"github.com/clew/clew/internal/cli"
)

func main() {
	os.Exit(cli.Main(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
