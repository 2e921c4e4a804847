package cli

import (
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/engine/exec"
)

// newEngines returns an engine for each kind of stack, by the kind's name.
func newEngines() map[string]engine.Engine {
	return map[string]engine.Engine{
		"exec": exec.Engine{},
	}
}
