package terraform

import (
	"context"

	"github.com/corbel-iac/corbel/internal/engine"
)

// Resources lists the managed resources in the state.
func (e *Engine) Resources(ctx context.Context, s *engine.Session) ([]engine.Resource, error) {
	w, err := e.locate(ctx, s)
	if err != nil {
		return nil, err
	}
	current := w.localState()
	if current == nil {
		w, err = e.open(ctx, s, initOptions{keepLock: true})
		if err == nil {
			current, err = w.currentState(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	var found []engine.Resource
	for _, r := range current.Resources {
		if r.Mode == "data" {
			continue
		}
		for _, address := range r.addresses() {
			found = append(found, engine.Resource{Address: address, Type: r.Type})
		}
	}
	return found, nil
}
