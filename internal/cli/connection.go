package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/rm"
)

const (
	defaultManager = "http://" + rm.DefaultListen
	adminTokenName = "admin.token"
	// restartPatience is how long a job is followed with no manager. Its containers outlive any outage.
	restartPatience = time.Hour
)

// connection is the flags by which a command finds a manager and says who calls.
type connection struct {
	command             *cobra.Command
	managers, tokenFile string
}

func addConnectionFlags(command *cobra.Command) *connection {
	c := &connection{command: command}
	command.Flags().StringVar(&c.managers, "rm", "", "the managers' `URLs`, comma-separated (default $CLEW_RM, or "+defaultManager+")")
	command.Flags().StringVar(&c.tokenFile, "token-file", "", "the `FILE` with your token (default $CLEW_TOKEN_FILE, or that of clew up on this machine)")
	return c
}

// addresses returns the managers. The yarn command also finds them in Hadoop's files, and knows their ids there.
func (c *connection) addresses() ([]string, error) {
	given := splitList(cmp.Or(c.managers, os.Getenv("CLEW_RM")))
	dir := ""
	if c.command != nil {
		dir = c.command.Root().Annotations[confAnnotation]
	}
	if needsFiles := len(given) == 0 || slices.ContainsFunc(given, func(s string) bool { return !strings.Contains(s, ":") }); dir == "" || !needsFiles {
		return splitList(cmp.Or(c.managers, os.Getenv("CLEW_RM"), defaultManager)), nil
	}
	configured, err := config.LoadManagers(dir)
	if err != nil {
		return nil, err
	}
	var all []string
	for _, manager := range configured {
		if all = append(all, manager.URL); slices.Contains(given, manager.ID) {
			given[slices.Index(given, manager.ID)] = manager.URL
		}
	}
	if len(given) > 0 {
		return given, nil
	}
	return splitList(cmp.Or(strings.Join(all, ","), defaultManager)), nil
}

func (c *connection) options() (client.Options, error) {
	managers, err := c.addresses()
	if err != nil {
		return client.Options{}, err
	}
	options := client.Options{Managers: managers, User: userName(), ProxyFor: os.Getenv("HADOOP_PROXY_USER")}
	if file := cmp.Or(c.tokenFile, os.Getenv("CLEW_TOKEN_FILE")); file != "" {
		options.Token, err = auth.ReadToken(file)
		return options, err
	}
	// The administrator's token of this machine's cluster is not for any other host to see.
	dir, err := dataDir("")
	if err != nil || slices.ContainsFunc(options.Managers, func(address string) bool { return !isLoopback(address) }) {
		return options, nil //nolint:nilerr // With no home folder there is no default token.
	}
	if options.Token, err = auth.ReadToken(filepath.Join(dir, adminTokenName)); errors.Is(err, fs.ErrNotExist) {
		return options, nil
	}
	return options, err
}

// with runs a command's work with a client.
func (c *connection) with(work func(*client.Client) error) error {
	return c.withBoth(func(manager, _ *client.Client) error { return work(manager) })
}

// withBoth also gives a client that outlasts a manager's restart, for use once the first has found one.
func (c *connection) withBoth(work func(manager, patient *client.Client) error) error {
	options, err := c.options()
	if err != nil {
		return err
	}
	err = withClients(options, work)
	// After `clew up &` on a new data folder, admin.token is written while the first call waits for the
	// manager. That call was refused, so the work has done nothing yet.
	if options.Token == "" && api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNAUTHENTICATED {
		if later, optionsErr := c.options(); optionsErr == nil && later.Token != "" {
			err = withClients(later, work)
		}
	}
	return c.withTokenHint(err)
}

func withClients(options client.Options, work func(manager, patient *client.Client) error) error {
	manager, err := client.New(options)
	if err != nil {
		return err
	}
	defer manager.Close()
	options.Patience, options.StreamPatience = restartPatience, restartPatience
	patient, err := client.New(options)
	if err != nil {
		return err
	}
	defer patient.Close()
	return work(manager, patient)
}

// withTokenHint says where a token comes from, if one was refused and the user named none.
func (c *connection) withTokenHint(err error) error {
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNAUTHENTICATED && cmp.Or(c.tokenFile, os.Getenv("CLEW_TOKEN_FILE")) == "" {
		return fmt.Errorf("%w (CLEW_TOKEN_FILE is not set; the administrator's token is %s in the manager's --data)", err, adminTokenName)
	}
	return err
}

func userName() string {
	if name := os.Getenv("HADOOP_USER_NAME"); name != "" {
		return name
	}
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return os.Getenv("USER")
}

func isLoopback(address string) bool {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(parsed.Hostname())
	return parsed.Hostname() == "localhost" || err == nil && ip.IsLoopback()
}

// dataDir returns the value of --data, or its default.
func dataDir(given string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "clew"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; name a folder with --data", err)
	}
	return filepath.Join(home, ".local", "state", "clew"), nil
}

// splitList splits at commas, and drops blanks.
func splitList(list string) []string {
	return strings.Fields(strings.ReplaceAll(list, ",", " "))
}

func checkApplicationID(id string) error {
	_, err := cluster.ParseAppID(id)
	return err
}
