package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cli/when"
	"github.com/clew/clew/internal/text"
)

const (
	clusterKeyName = "cluster.key"
	maxUserBytes   = 256
)

func newTokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "token",
		Short:   "Sign a token for a user, a node or Prometheus, with the cluster key",
		Example: "  (umask 077; clew token --user etl --lifetime 30d > etl.token)\n  clew token --node --key-file /etc/clew/cluster.key",
		Args:    noArguments,
	}
	flags := command.Flags()
	user := flags.String("user", "", "the user's `NAME`")
	admin := flags.Bool("admin", false, "make the user an administrator")
	node := flags.Bool("node", false, "sign a token with which node managers join")
	metrics := flags.Bool("metrics", false, "sign a token that reads /metrics and nothing else")
	lifetime := flags.String("lifetime", "", "let it expire after this `TIME`, such as 12h or 30d (default never)")
	data := flags.String("data", "", "the manager's data `DIR`, which holds the key (default that of clew up)")
	keyFile := flags.String("key-file", "", "the cluster key's `FILE`")
	command.RunE = func(command *cobra.Command, _ []string) error {
		claims := &api.Claims{Kind: api.TokenKind_TOKEN_KIND_USER, Subject: *user, Admin: *admin}
		switch {
		case (*node || *metrics) == (*user != ""), *node && *metrics, *admin && *user == "":
			return errors.New("give --user NAME, with or without --admin, or give --node or --metrics")
		case *node:
			claims.Kind = api.TokenKind_TOKEN_KIND_NODE
		case *metrics:
			claims.Kind = api.TokenKind_TOKEN_KIND_METRICS
		case len(*user) > maxUserBytes || text.Line(*user) != *user || strings.ContainsAny(*user, " ,"):
			return fmt.Errorf("%.100q is not a user's name, which has at most %d bytes and no blank, comma or control character", *user, maxUserBytes)
		}
		if flags.Changed("lifetime") {
			length, err := when.Duration(*lifetime)
			if err != nil {
				return fmt.Errorf("--lifetime: %w", err)
			}
			claims.ExpiresMs = time.Now().Add(length).UnixMilli()
		}
		path := *keyFile
		if path == "" {
			dir, err := dataDir(*data)
			if err != nil {
				return err
			}
			path = filepath.Join(dir, clusterKeyName)
		}
		key, err := auth.ReadKey(path)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("there is no cluster key at %s; give the manager's --data or --key-file", path)
		} else if err != nil {
			return err
		}
		return write(command, key.Sign(claims)+"\n")
	}
	return command
}
