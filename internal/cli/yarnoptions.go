package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// yarnOption annotates a flag that YARN spells with one dash.
const yarnOption = "yarn"

// markYarnOptions makes every flag that a command has so far one of YARN's, and shows them so in its help.
func markYarnOptions(command *cobra.Command) {
	command.Flags().SortFlags = true
	command.Flags().VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{yarnOption: nil} })
	command.SetUsageFunc(func(command *cobra.Command) error {
		command.SetUsageFunc(nil)
		command.Example = strings.ReplaceAll(command.Example, "  clew ", "  "+command.Root().Name()+" ")
		command.Print(spellAsYarn(command, command.UsageString()))
		return nil
	})
}

func lookUpYarnOption(command *cobra.Command, name string) *pflag.Flag {
	if flag := command.Flags().Lookup(name); flag != nil {
		if _, marked := flag.Annotations[yarnOption]; marked {
			return flag
		}
	}
	return nil
}

func hasYarnOptions(command *cobra.Command) (has bool) {
	command.Flags().VisitAll(func(flag *pflag.Flag) { has = has || lookUpYarnOption(command, flag.Name) != nil })
	return has
}

var longFlag = regexp.MustCompile(`--[\w-]+`)

// spellAsYarn takes a dash from YARN's options in a message. In a column of help it keeps their width.
func spellAsYarn(command *cobra.Command, message string) string {
	pad := ""
	if strings.Contains(message, "\n") {
		pad = " "
	}
	return longFlag.ReplaceAllStringFunc(message, func(flag string) string {
		if lookUpYarnOption(command, flag[2:]) == nil {
			return flag
		}
		return pad + flag[1:]
	})
}

// respellYarnOptions rewrites the arguments of one of YARN's commands for pflag: -list becomes --list,
// and an option that takes a list takes every word up to the next option, as in "-kill ID ID".
func respellYarnOptions(command *cobra.Command, args []string) []string {
	if !hasYarnOptions(command) {
		return args
	}
	var out []string
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if len(arg) <= 2 || arg[0] != '-' {
			out = append(out, arg)
			continue
		}
		name := strings.TrimLeft(arg, "-")
		out = append(out, "--"+name)
		flag := command.Flags().Lookup(name)
		if flag == nil || flag.NoOptDefVal != "" || i+1 == len(args) {
			continue
		}
		i++
		out = append(out, args[i]) // A value, even if it is -1.
		if _, isList := flag.Value.(pflag.SliceValue); isList {
			for ; i+1 < len(args) && !strings.HasPrefix(args[i+1], "-"); i++ {
				out = append(out, "--"+name, args[i+1])
			}
		}
	}
	return out
}

// chosenAction returns the one of a command's actions that was given.
func chosenAction(command *cobra.Command, actions ...string) (string, error) {
	given := slices.DeleteFunc(slices.Clone(actions), func(name string) bool { return !command.Flags().Changed(name) })
	if len(given) != 1 {
		return "", misuse(fmt.Errorf("give one of -%s; see `%s --help`", strings.Join(actions, ", -"), command.CommandPath()))
	}
	return given[0], nil
}

// onlyWith refuses options that mean nothing to the chosen action, so that none is silently ignored.
func onlyWith(command *cobra.Command, action string, actionsOf map[string][]string) error {
	var err error
	command.Flags().Visit(func(flag *pflag.Flag) {
		if actions, limited := actionsOf[flag.Name]; limited && !slices.Contains(actions, action) {
			err = fmt.Errorf("%s goes only with -%s", spellAsYarn(command, "--"+flag.Name), strings.Join(actions, ", -"))
		}
	})
	return misuse(err)
}

// withoutBlanks reads a list as YARN does, where "a, b," is a and b.
func withoutBlanks(items []string) (kept []string) {
	for _, item := range items {
		if item = strings.TrimSpace(item); item != "" {
			kept = append(kept, item)
		}
	}
	return kept
}

// yarnStates checks names of states, in any case, and returns them in YARN's order.
func yarnStates(what string, given, known []string) ([]string, error) {
	chosen := map[string]bool{}
	for _, name := range withoutBlanks(given) {
		state := strings.ToUpper(name)
		if chosen[state] = true; state != "ALL" && !slices.Contains(known, state) {
			list := strings.Join(known, ",")
			valid := map[string]string{"application": "ALL," + list, "node": list + "."}[what]
			return nil, &yarnAnswer{
				error:  fmt.Errorf("the %s state %.100q is invalid; give ALL or some of %s", what, name, list),
				status: yarnRefused,
				stdout: fmt.Sprintf("The %s state %.100s is invalid.\nThe valid %[1]s state can be one of the following: %[3]s", what, name, cmp.Or(valid, list)),
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(known), func(state string) bool { return !chosen[state] && !chosen["ALL"] }), nil
}
