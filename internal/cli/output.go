package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/suggest"
	"github.com/corbel-iac/corbel/internal/value"
	"github.com/corbel-iac/corbel/internal/view"
)

func (a *app) outputCommand() *cobra.Command {
	var showSensitive, raw bool
	var store string
	cmd := command("output ADDRESS [NAME]", "Print a stack's outputs, or one of them",
		cobra.ArbitraryArgs, func(ctx context.Context, args []string) error {
			return a.printOutputs(ctx, args, store, raw, showSensitive)
		})
	f := cmd.Flags()
	f.BoolVar(&showSensitive, "show-sensitive", false, "print sensitive values in clear")
	f.BoolVar(&raw, "raw", false, "print one string, number or bool with no quotes and no line end")
	f.StringVar(&store, "store", "", "write the outputs of the selected stacks as YAML files into `DIR`, less secrets")
	cmd.ValidArgsFunction = a.completeAddresses
	return cmd
}

func (a *app) printOutputs(ctx context.Context, args []string, store string, raw, showSensitive bool) error {
	switch {
	case store != "" && (raw || showSensitive):
		return errors.New("--store leaves secrets out and writes YAML, so it takes neither --show-sensitive nor --raw")
	case store != "":
		return a.storeOutputs(ctx, args, store)
	case len(args) == 0 || len(args) > 2:
		return errors.New("the form is: corbel output ADDRESS [NAME], or corbel output [SELECTOR...] --store DIR")
	case raw && (len(args) == 1 || a.view.JSON):
		return errors.New("--raw needs the name of one output, and no --json")
	}
	r, stack, err := a.openOne(ctx, "output", args[0])
	if err != nil {
		return err
	}
	all, errs := r.Outputs(ctx, []addr.Stack{stack})
	outputs := all[0]
	if errs[0] != nil {
		return errs[0]
	}
	if showSensitive {
		outputs = value.Plain(outputs)
	}
	if len(args) == 1 {
		a.view.Outputs(outputs)
		return nil
	}
	one, ok := value.Fields(outputs)[args[1]]
	if !ok {
		return fmt.Errorf("%s has no output %q.%s",
			stack, args[1], suggest.OrList(args[1], value.Keys(outputs), "outputs"))
	}
	if raw {
		return a.view.Raw(one)
	}
	a.view.Value(one)
	return nil
}

func (a *app) storeOutputs(ctx context.Context, selectors []string, dir string) error {
	p, r, err := a.open(ctx, "output")
	if err != nil {
		return err
	}
	stacks, err := addr.Select(p.Graph.Stacks(), p.here, selectors)
	if err != nil {
		return err
	}
	var files []engine.Document
	outputs, errs := r.Outputs(ctx, stacks)
	for i, stack := range stacks {
		file := engine.Document{Name: stack.String() + ".yaml"}
		if errors.Is(errs[i], engine.ErrNotApplied) {
			// The file of a stack that has been destroyed would be out of date.
			errs[i] = os.Remove(filepath.Join(dir, file.Name))
			if errors.Is(errs[i], fs.ErrNotExist) {
				errs[i] = nil
			}
		} else if errs[i] == nil {
			file.Content, errs[i] = view.OutputsYAML(outputs[i])
			if errs[i] == nil {
				files = append(files, file)
			}
		}
	}
	return errors.Join(append(errs, a.writeFiles(dir, files))...)
}
