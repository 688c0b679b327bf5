package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/when"
)

func newTokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "token",
		Short:   "Sign a token for a user, a node or Prometheus, with the cluster key; or revoke one",
		Example: "  (umask 077; clew token --user etl --lifetime 30d > etl.token)\n  clew token --node --host worker7 --key-file /etc/clew/cluster.key",
		Args:    noArguments,
	}
	flags := command.Flags()
	user := flags.String("user", "", "the user's `NAME`")
	admin := flags.Bool("admin", false, "make the user an administrator")
	node := flags.Bool("node", false, "sign a token with which node managers join")
	host := flags.String("host", "", "with --node, only for nodes whose id has this `HOST` (default any)")
	metrics := flags.Bool("metrics", false, "sign a token that reads /metrics and nothing else")
	lifetime := flags.String("lifetime", "", "let it expire after this `TIME`, such as 12h or 30d (default never)")
	source, hadoop := addKeyFlags(command), addHadoopTokenFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		claims := &api.Claims{Kind: api.TokenKind_TOKEN_KIND_USER, Subject: *user, Admin: *admin}
		switch {
		case (*node || *metrics) == (*user != ""), *node && *metrics, *admin && *user == "":
			return errors.New("give --user NAME, with or without --admin, or give --node or --metrics")
		case flags.Changed("host") && !*node:
			return errors.New("--host goes only with --node")
		case (flags.Changed("conf") || flags.Changed("hadoop")) && hadoop.file == "":
			return errors.New("--hadoop needs a file, and --conf goes only with it")
		case *node:
			if claims.Kind = api.TokenKind_TOKEN_KIND_NODE; flags.Changed("host") {
				claims.Subject, err = auth.ParseHost(*host)
			}
		case *metrics:
			claims.Kind = api.TokenKind_TOKEN_KIND_METRICS
		case strings.ContainsAny(*user, " ,"):
			return fmt.Errorf("%.100q is not a user's name, which has no blank or comma", *user)
		default:
			err = auth.CheckUser(*user)
		}
		if err != nil {
			return err
		}
		if flags.Changed("lifetime") {
			length, err := when.Duration(*lifetime)
			if err != nil {
				return fmt.Errorf("--lifetime: %w", err)
			}
			claims.ExpiresMs = time.Now().Add(length).UnixMilli()
		}
		keys, _, err := source.read()
		if err != nil {
			return err
		}
		token := keys.Newest().Issue(claims, time.Now())
		if hadoop.file != "" {
			return hadoop.write(command, token)
		}
		return write(command, token+"\n")
	}
	command.AddCommand(newTokenShowCommand(), newTokenConvertCommand(), newTokenRevokeCommand(), newTokenRevokedCommand())
	return command
}

func newTokenShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show FILE",
		Short:   "Print a token's id and what it claims, without checking it",
		Example: "  clew token show etl.token",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one file, as in `clew token show etl.token`")
			}
			id, claims, err := inspectToken(args[0])
			if err != nil {
				return err
			}
			return write(command, render.Token(id, claims))
		},
	}
}

func inspectToken(path string) (id string, claims *api.Claims, err error) {
	token, err := readEitherToken(path)
	if err == nil {
		claims, err = auth.ClaimsOf(token)
	}
	return auth.TokenID(token), claims, err
}

func newTokenRevokeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "revoke",
		Short:   "Take back one token, or all that a user or a host has been issued so far",
		Long:    "Calls that are open with those tokens end. Applications that were submitted with them go on.",
		Example: "  clew token revoke --file leaked.token\n  clew token revoke --user etl --reason \"laptop lost\"\n  clew token revoke --host worker7",
		Args:    noArguments,
	}
	flags := command.Flags()
	file := flags.String("file", "", "the token in this `FILE`")
	id := flags.String("id", "", "the token with this `ID`, from clew token show")
	user := flags.String("user", "", "the tokens of the user with this `NAME`")
	host := flags.String("host", "", "the tokens that were signed with --node and this `HOST`")
	reason := flags.String("reason", "", "`WORDS` for the log")
	connection := addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		var chosen []*api.TokenSet
		choose := func(flag string, set *api.TokenSet) {
			if flags.Changed(flag) {
				chosen = append(chosen, set)
			}
		}
		var inFile string
		if flags.Changed("file") {
			if inFile, _, err = inspectToken(*file); err != nil {
				return err
			}
		}
		choose("file", &api.TokenSet{Which: &api.TokenSet_TokenId{TokenId: inFile}})
		choose("id", &api.TokenSet{Which: &api.TokenSet_TokenId{TokenId: *id}})
		choose("user", &api.TokenSet{Which: &api.TokenSet_User{User: *user}})
		choose("host", &api.TokenSet{Which: &api.TokenSet_Host{Host: *host}})
		if len(chosen) != 1 {
			return errors.New("give one of --file, --id, --user and --host")
		}
		return connection.with(func(manager *client.Client) error {
			if _, err := manager.RevokeTokens(command.Context(), &api.RevokeTokensRequest{Tokens: chosen[0], Reason: *reason}); err != nil {
				return err
			}
			return write(command, "Revoked "+render.Tokens(chosen[0])+".\n")
		})
	}
	return command
}

func newTokenRevokedCommand() *cobra.Command {
	command := &cobra.Command{Use: "revoked", Short: "List the revocations in force", Example: "  clew token revoked", Args: noArguments}
	showAccess(command, func(response *api.GetAccessResponse) string {
		return render.Revocations(response.GetAccess().GetRevocations())
	})
	return command
}
