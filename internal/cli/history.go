package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
)

// pastAddress resolves an address that may be neither configured nor recorded
// any more, since its runs outlast both.
func (p *project) pastAddress(args []string) string {
	if len(args) == 0 {
		return ""
	}
	if stack, err := p.one(p.Graph.Stacks(), args[0]); err == nil {
		return stack.String()
	}
	full, _ := addr.Resolve(p.here, args[0])
	return full
}

// tookPart reports whether a stack was in a run. A run with no summary may have had any stack.
func tookPart(r ledger.Run, address string) bool {
	return address == "" || r.Summary == nil || slices.ContainsFunc(r.Summary.Stacks, func(s event.Result) bool {
		return s.Address == address && s.Status != plan.Skipped
	})
}

func (a *app) historyCommand() *cobra.Command {
	var limit int
	cmd := command("history [ADDRESS]", "List the past runs, the latest first",
		cobra.MaximumNArgs(1), func(ctx context.Context, args []string) error {
			return a.listHistory(ctx, args, limit)
		})
	cmd.Flags().IntVar(&limit, "limit", 20, "list at most `N` runs; 0 lists all")
	cmd.ValidArgsFunction = a.completeAddresses
	return cmd
}

func (a *app) listHistory(ctx context.Context, args []string, limit int) error {
	p, r, err := a.open(ctx, "history")
	if err != nil {
		return err
	}
	address := p.pastAddress(args)
	var runs []ledger.Run
	err = r.History.Runs(ctx, func(past ledger.Run) bool {
		if tookPart(past, address) {
			if address != "" && past.Summary != nil {
				past.Summary.Stacks = slices.DeleteFunc(past.Summary.Stacks, func(s event.Result) bool {
					return s.Address != address
				})
			}
			runs = append(runs, past)
		}
		return limit <= 0 || len(runs) < limit
	})
	if err == nil {
		a.view.History(runs)
	}
	return err
}

// stackFilter passes on the events of one stack, or of all.
type stackFilter struct {
	address string
	to      event.Sink
	passed  int
}

func (f *stackFilter) Handle(e event.Event) {
	if f.address == "" || e.Stack == f.address {
		f.passed++
		f.to.Handle(e)
	}
}

func (a *app) logsCommand() *cobra.Command {
	var id string
	var server remoteFlags
	cmd := command("logs [ADDRESS]", "Print the log of the latest run, or of one stack in it",
		cobra.MaximumNArgs(1), func(ctx context.Context, args []string) error {
			return a.printLogs(ctx, args, id, &server)
		})
	cmd.Flags().StringVar(&id, "run", "", "the `ID` of a run, from corbel history")
	server.addFlags(cmd)
	cmd.ValidArgsFunction = a.completeAddresses
	return cmd
}

// printLogs prints the log of the run with this id or, with no id, of the latest run.
func (a *app) printLogs(ctx context.Context, args []string, id string, server *remoteFlags) error {
	if server.wanted() {
		return a.logsOnServer(ctx, server, id, &stackFilter{
			address: strings.TrimLeft(strings.Join(args, ""), "/"),
			to:      a.view.Replay(),
		})
	}
	p, r, err := a.open(ctx, "logs")
	if err != nil {
		return err
	}
	filter := &stackFilter{address: p.pastAddress(args), to: a.view.Replay()}
	// A run with no summary may or may not have reached the stack.
	var candidates []string
	err = r.History.Runs(ctx, func(past ledger.Run) bool {
		if past.ID != id && (id != "" || !tookPart(past, filter.address)) {
			return true
		}
		candidates = append(candidates, past.ID)
		return past.Summary == nil
	})
	for _, candidate := range candidates {
		if err == nil && filter.passed == 0 {
			err = r.History.Events(ctx, candidate, filter)
		}
	}
	switch {
	case err != nil || filter.passed > 0:
		return err
	case id != "" && len(candidates) == 0:
		return fmt.Errorf("there is no run %q; `corbel history` lists those that are kept", id)
	case filter.address != "":
		return fmt.Errorf("there is no log of %s; `corbel history` lists the runs that are kept",
			filter.address)
	}
	return errors.New("there has been no run yet")
}
