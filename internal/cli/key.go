package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cli/render"
)

const clusterKeyName = "cluster.key"

// keyFlags are the flags by which a command finds the key file.
type keyFlags struct{ data, file string }

func addKeyFlags(command *cobra.Command) *keyFlags {
	k := &keyFlags{}
	command.Flags().StringVar(&k.data, "data", "", "the manager's data `DIR`, which holds the key (default that of clew up)")
	command.Flags().StringVar(&k.file, "key-file", "", "the cluster key's `FILE`")
	return k
}

func (k *keyFlags) read() (keys auth.Keys, path string, err error) {
	if path = k.file; path == "" {
		dir, err := dataDir(k.data)
		if err != nil {
			return nil, "", err
		}
		path = filepath.Join(dir, clusterKeyName)
	}
	if keys, err = auth.ReadKeys(path); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no cluster key at %s; give the manager's --data or --key-file", path)
	}
	return keys, path, err
}

func newKeyCommand() *cobra.Command {
	return parentCommand("key", "Replace the cluster key: add a new one, rotate to it, and retire the old",
		newKeyAddCommand(), newKeyRotateCommand(), newKeyRetireCommand(), newKeyListCommand())
}

func newKeyAddCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "add",
		Short:   "Append a new key to the key file, and print its id",
		Long:    "It needs no manager. From now on `clew token` signs with the new key, whose tokens work after `clew key rotate`.",
		Example: "  clew key add --data /var/lib/clew",
		Args:    noArguments,
	}
	source := addKeyFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		keys, path, err := source.read()
		if err != nil {
			return err
		}
		keys = append(keys, auth.NewKey())
		if err := keys.Write(path); err != nil {
			return err
		}
		warn(command, "copy %s to every other manager, then run `clew key rotate`; a manager that lacks the key stops", path)
		return write(command, keys.Newest().ID()+"\n")
	}
	return command
}

func newKeyRotateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "rotate",
		Short:   "Sign and seal with the last key of the leader's key file; older tokens still work",
		Example: "  clew key rotate",
		Args:    noArguments,
	}
	connection := addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return connection.with(func(manager *client.Client) error {
			response, err := manager.RotateKey(command.Context(), &api.RotateKeyRequest{})
			if err != nil {
				return err
			} else if response.GetUnchanged() {
				return fmt.Errorf("key %s is current already, and the leader's key file has no newer one; run `clew key add`, and copy the file there", response.GetKeyId())
			}
			return writeLines(command, []string{"Key " + response.GetKeyId() + " is current. Give users and nodes new tokens, then run `clew key retire`."})
		})
	}
	return command
}

func newKeyRetireCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "retire",
		Short:   "End the tokens of every key but the current one",
		Long:    "The old keys stay in the key file, since they open what they sealed.",
		Example: "  clew key retire",
		Args:    noArguments,
	}
	force := command.Flags().Bool("force", false, "go ahead although running masters or nodes have such tokens, and will be refused")
	connection := addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return connection.with(func(manager *client.Client) error {
			response, err := manager.RetireKeys(command.Context(), &api.RetireKeysRequest{Force: *force})
			if err != nil {
				return err
			} else if len(response.GetKeyIds()) == 0 {
				return write(command, "There is no old key to retire.\n")
			}
			return writeLines(command, []string{"Retired " + strings.Join(response.GetKeyIds(), ", ") + "."})
		})
	}
	return command
}

func newKeyListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the keys that the log names, and what still depends on the old ones",
		Example: "  clew key list",
		Args:    noArguments,
	}
	showAccess(command, render.Keys)
	return command
}

// showAccess makes a command print a part of GetAccess, or all of it as JSON.
func showAccess(command *cobra.Command, part func(*api.GetAccessResponse) string) {
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return connection.with(func(manager *client.Client) error {
			response, err := manager.GetAccess(command.Context(), &api.GetAccessRequest{})
			if err != nil {
				return err
			} else if *asJSON {
				return render.JSON(command.OutOrStdout(), response)
			}
			return write(command, part(response))
		})
	}
}
