package cli

import (
	"context"
	"log/slog"
	"math"

	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/lock"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/store"
)

// storeCommand makes a command that works directly on a server's database. It needs no
// token: whoever can reach the database and has the key may run it.
func (a *app) storeCommand(
	use, short string, args cobra.PositionalArgs,
	run func(ctx context.Context, s *store.Store, actor string, args []string) error,
) *cobra.Command {
	var dir string
	cmd := command(use, short, args, func(ctx context.Context, args []string) error {
		s, err := a.openStore(ctx, &dir, slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		me := lock.Me("token")
		return run(ctx, s, me.User+"@"+me.Host, args)
	})
	addDataFlag(cmd, &dir)
	return cmd
}

func (a *app) tokenCommand() *cobra.Command {
	var wanted api.NewToken
	create := a.storeCommand("create", "Make a token, and print it this once", cobra.NoArgs,
		func(ctx context.Context, s *store.Store, actor string, _ []string) error {
			token, err := s.CreateToken(ctx, actor, wanted)
			if err == nil {
				a.view.Result(token, "%s", token.Secret)
			}
			return err
		})
	f := create.Flags()
	f.StringVar((*string)(&wanted.Role), "role", "", "the `ROLE`: viewer, operator or admin")
	f.StringVar(&wanted.Deployment, "deployment", "", "limit it to the deployment with this `NAME`")
	f.StringVar(&wanted.Name, "name", "", "its owner's `NAME`, as the audit log will say")
	list := a.storeCommand("list", "List the tokens", cobra.NoArgs,
		func(ctx context.Context, s *store.Store, _ string, _ []string) error {
			tokens, err := s.Tokens(ctx, api.Paging{Limit: math.MaxInt32 - 1})
			if err == nil {
				a.view.Tokens(tokens)
			}
			return err
		})
	revoke := a.storeCommand("revoke ID", "Revoke a token", cobra.ExactArgs(1),
		func(ctx context.Context, s *store.Store, actor string, args []string) error {
			return s.RevokeToken(ctx, actor, args[0])
		})
	return parent("token", "Make, list and revoke a server's tokens", create, list, revoke)
}
