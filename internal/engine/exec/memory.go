package exec

import (
	"context"
	"encoding/json"
	"fmt"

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
	data, err := s.Memory.Load(ctx)
	if err != nil || len(data) == 0 {
		return m, err
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, fmt.Errorf("the record of this stack's last run is damaged: %w", err)
	}
	if m.Version > memoryVersion {
		return m, fmt.Errorf("this stack was last run by a newer corbel (record version %d); upgrade corbel", m.Version)
	}
	s.Secrets.AddValue(m.Outputs.Value)
	return m, nil
}

func (m memory) save(ctx context.Context, s *engine.Session) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return s.Memory.Save(ctx, data)
}
