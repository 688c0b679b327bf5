package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
)

// completionPatience is how long a key press may wait for the manager.
const completionPatience = time.Second

// completeYarnOptions answers a shell that asks for options, which cobra would spell with two dashes. It
// returns the arguments that cobra should get, or nil once it has answered.
func completeYarnOptions(root *cobra.Command, args []string, stdout io.Writer) []string {
	if len(args) < 3 {
		return args
	}
	typed, word := args[1:len(args)-1], args[len(args)-1]
	command, _, err := root.Find(typed)
	if err != nil || !hasYarnOptions(command) {
		return args
	}
	typed = respellYarnOptions(command, typed)
	awaitsValue := false
	if last, isOption := strings.CutPrefix(typed[len(typed)-1], "--"); isOption {
		flag := command.Flags().Lookup(last)
		awaitsValue = flag != nil && flag.NoOptDefVal == ""
	}
	if awaitsValue || word != "" && word[0] != '-' {
		return append(append([]string{args[0]}, typed...), word)
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if option := spellAsYarn(command, "--"+flag.Name); !flag.Hidden && strings.HasPrefix(option, word) {
			if _, usage := pflag.UnquoteUsage(flag); args[0] == cobra.ShellCompRequestCmd {
				option += "\t" + usage
			}
			_, _ = fmt.Fprintln(stdout, option)
		}
	})
	_, _ = fmt.Fprintf(stdout, ":%d\n", cobra.ShellCompDirectiveNoFileComp)
	return nil
}

// completeWords offers fixed values for options.
func completeWords(command *cobra.Command, words []string, options ...string) {
	for _, option := range options {
		_ = command.RegisterFlagCompletionFunc(option, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
	}
}

// completeFrom offers the manager's names for options. If it does not answer, nothing is offered.
func (c *connection) completeFrom(names func(context.Context, *client.Client) []string, options ...string) {
	complete := func(command *cobra.Command, _ []string, _ string) (found []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(context.Background(), completionPatience)
		defer cancel()
		_ = c.with(func(manager *client.Client) error {
			found = names(ctx, manager)
			return nil
		})
		return found, cobra.ShellCompDirectiveNoFileComp
	}
	for _, option := range options {
		_ = c.command.RegisterFlagCompletionFunc(option, complete)
	}
}

// A shell may evaluate what it is offered, so only names of plain characters are.
func plainNames(names []string) (plain []string) {
	for _, name := range names {
		if strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789._:-") == "" {
			plain = append(plain, name)
		}
	}
	return plain
}

func recentApplications(ctx context.Context, manager *client.Client) (ids []string) {
	page, _ := manager.ListApplications(ctx, &api.ListApplicationsRequest{})
	for _, report := range page.GetReports() {
		ids = append(ids, report.GetApplication().GetId())
	}
	return ids
}

func queuePaths(ctx context.Context, manager *client.Client) (paths []string) {
	response, _ := manager.ListQueues(ctx, &api.ListQueuesRequest{})
	for _, queue := range response.GetQueues() {
		paths = append(paths, queue.GetPath())
	}
	return plainNames(paths)
}

func nodeIDs(ctx context.Context, manager *client.Client) (ids []string) {
	response, _ := manager.ListNodes(ctx, &api.ListNodesRequest{})
	for _, report := range response.GetReports() {
		ids = append(ids, report.GetNode().GetSpec().GetId())
	}
	return plainNames(ids)
}
