package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/hadoop/conf"
	"github.com/clew/clew/internal/hadoop/credentials"
)

// hadoopTokenFlags say where a token goes in Hadoop's form, and for which managers.
type hadoopTokenFlags struct{ file, conf string }

func addHadoopTokenFlags(command *cobra.Command) *hadoopTokenFlags {
	f := &hadoopTokenFlags{}
	command.Flags().StringVar(&f.file, "hadoop", "", "write the token to this `FILE`, for Java's HADOOP_TOKEN_FILE_LOCATION")
	command.Flags().StringVar(&f.conf, "conf", "", "with --hadoop, the `DIR` whose yarn-site.xml names the managers (default $HADOOP_CONF_DIR)")
	return f
}

func (f *hadoopTokenFlags) write(command *cobra.Command, token string) error {
	if claims, err := auth.ClaimsOf(token); err != nil || claims.GetKind() != api.TokenKind_TOKEN_KIND_USER {
		return errors.New("--hadoop goes only with a user's token")
	}
	dir := f.conf
	if dir == "" {
		dir = os.Getenv("HADOOP_CONF_DIR")
	}
	loaded, err := config.Load(dir)
	if err != nil {
		return err
	}
	service, err := hadoopService(command.Context(), loaded.Hadoop)
	if err != nil {
		return err
	}
	file := credentials.File{Tokens: []credentials.Named[credentials.Token]{{Alias: service, Value: credentials.Wrap(token, credentials.KindUser, service)}}}
	if err := auth.WriteSecretBytes(f.file, file.Bytes()); err != nil {
		return fmt.Errorf("--hadoop: %w", err)
	}
	return write(command, fmt.Sprintf("Wrote a token for %s to %s.\n", service, f.file))
}

// hadoopService lists each way to spell each manager's address. Java shows a token only where this has
// what it dials: by default the IP address.
func hadoopService(ctx context.Context, hadoop config.Hadoop) (string, error) {
	var spellings []string
	for _, manager := range hadoop.Managers {
		host, port, err := net.SplitHostPort(manager.Client.Address)
		if err != nil {
			return "", errors.New("a token for Java must name the manager's address; give --conf a folder whose yarn-site.xml sets " + manager.Client.Key)
		}
		if net.ParseIP(host).IsUnspecified() { // Java then dials its own machine.
			host, _ = os.Hostname()
		}
		addresses, err := net.DefaultResolver.LookupHost(ctx, host)
		if err != nil {
			return "", fmt.Errorf("the token must name the IP address of %s: %w", manager.Client.Key, err)
		}
		for _, spelling := range append(addresses, strings.ToLower(host)) {
			spellings = append(spellings, spelling+":"+port)
		}
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(spellings))), ","), nil
}

func newTokenConvertCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "convert FILE",
		Short:   "Write a token that you have as a Hadoop credentials file, with no key",
		Example: "  clew token convert etl.token --hadoop etl.credentials --conf /etc/hadoop/conf",
	}
	hadoop := addHadoopTokenFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) != 1 || hadoop.file == "" {
			return errors.New("give a token's file and a new one, as in `clew token convert etl.token --hadoop etl.credentials`")
		}
		token, err := readEitherToken(args[0])
		if err != nil {
			return err
		}
		return hadoop.write(command, token)
	}
	return command
}

// readEitherToken also finds a token in a Hadoop credentials file.
func readEitherToken(path string) (string, error) {
	token, notPlain := auth.ReadToken(path)
	if notPlain == nil {
		return token, nil
	}
	content, _ := conf.ReadFile(conf.Dir("."), path) // The first error says why it cannot be read.
	if !credentials.IsFile(content) {
		return "", notPlain
	}
	file, err := credentials.Parse(content)
	if err != nil {
		return "", fmt.Errorf("%s: %w; write it again with `clew token --hadoop`", path, err)
	}
	for _, entry := range file.Tokens {
		if token := credentials.Unwrap(entry.Value); token != "" && entry.Value.Kind == credentials.KindUser {
			return token, nil
		}
	}
	return "", fmt.Errorf("%s is a Hadoop credentials file with no token of clew's", path)
}
