package terraform

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/corbel-iac/corbel/internal/engine"
)

type importSettings struct {
	Imports []struct {
		Type    string `corbel:"type"`
		Name    string `corbel:"name"`
		Address string `corbel:"address"`
		ID      string `corbel:"id"`
	} `corbel:"imports"`
}

// Adopt imports each object of `imports` that is not in the state yet.
func (e *Engine) Adopt(ctx context.Context, s *engine.Session, ask func(string) (string, error)) error {
	var set importSettings
	if err := s.Stack.Decode(&set); err != nil {
		return err
	}
	at := []string{"imports"}
	if len(set.Imports) == 0 {
		return s.Stack.Errorf(at, "Nothing to adopt",
			`List what exists already: imports = [{ type = "aws_vpc", name = "main", id = "vpc-123" }]`)
	}
	w, err := e.open(ctx, s, initOptions{})
	if err == nil {
		err = w.checkErrored()
	}
	if err != nil {
		return err
	}
	current, err := w.currentState(ctx)
	if err != nil {
		return err
	}
	// The user is asked for every missing id before anything is imported.
	var todo [][2]string
	for _, object := range set.Imports {
		if object.Address == "" {
			object.Address = object.Type + "." + object.Name
		}
		address, err := parseAddress(object.Address, true)
		if err != nil {
			return s.Stack.Errorf(at, "Invalid import", "%v.", err)
		}
		if slices.Contains(current.addresses(), address) {
			s.Printf("%s is in the state already", address)
			continue
		}
		if object.ID == "" {
			object.ID, err = ask("The id of " + address + ":")
			if err != nil {
				return err
			}
			if object.ID == "" {
				return fmt.Errorf("no id was given for %s", address)
			}
		}
		todo = append(todo, [2]string{address, object.ID})
	}
	for _, object := range todo {
		args := slices.Concat([]string{"import", "-input=false", "-no-color"}, w.lockFlags(), object[:])
		if err := w.runText(ctx, uuid.NewString(), args...); err != nil {
			return w.explainFailure(ctx, err)
		}
	}
	return nil
}
