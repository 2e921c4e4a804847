package exec

import (
	"context"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

const memoryVersion = 1

type memory struct {
	Version int `json:"version"`
	// Done is the digest of the last apply if it succeeded, and else empty.
	Done string `json:"done,omitempty"`
	// Ran is true once an apply has started: there may be something to destroy.
	Ran bool `json:"ran,omitempty"`
	// Running is set from just before a command starts until its end is known.
	Running       plan.Mode `json:"running,omitempty"`
	RunningDigest string    `json:"running_digest,omitempty"`
	// RunningOutputs names the file that the command was given for its outputs.
	RunningOutputs string `json:"running_outputs,omitempty"`
	// Described and Outputs are those of the last apply that succeeded.
	Described value.Stored `json:"described,omitzero"`
	Outputs   value.Stored `json:"outputs,omitzero"`
}

func load(ctx context.Context, s *engine.Session) (memory, error) {
	m := memory{Version: memoryVersion}
	err := s.Recall(ctx, memoryVersion, &m)
	s.Secrets.AddValue(m.Outputs.Value)
	return m, err
}

func (m memory) save(ctx context.Context, s *engine.Session) error { return s.Remember(ctx, m) }
