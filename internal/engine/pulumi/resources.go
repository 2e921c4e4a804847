package pulumi

import (
	"context"
	"strings"

	"github.com/corbel-iac/corbel/internal/engine"
)

// Resources lists what the state has, by the addresses that a plan gives.
func (Engine) Resources(ctx context.Context, s *engine.Session) ([]engine.Resource, error) {
	w, err := open(s)
	if err != nil {
		return nil, err
	}
	current, _, err := w.state(ctx)
	if err != nil || current == nil {
		return nil, err
	}
	var found []engine.Resource
	for _, r := range current.Resources {
		if r.Type != stackType && !strings.HasPrefix(r.Type, "pulumi:providers:") {
			found = append(found, engine.Resource{Address: addressOf(r.URN), Type: r.Type})
		}
	}
	return found, nil
}
