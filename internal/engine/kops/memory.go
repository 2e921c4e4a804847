package kops

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/corbel-iac/corbel/internal/engine"
)

const memoryVersion = 1

// memory is what the state store cannot tell. Losing it loses no change.
type memory struct {
	Version int `json:"version"`
	// Unvalidated is set from the start of an apply until the cluster validates.
	Unvalidated bool `json:"unvalidated,omitempty"`
	// Sensitive keeps the fields of each stored object hidden after they have
	// left the manifest.
	Sensitive map[string][]string `json:"sensitive,omitempty"`
}

func recall(ctx context.Context, s *engine.Session) (m memory, err error) {
	data, err := s.Memory.Load(ctx)
	if err != nil || len(data) == 0 {
		return m, err
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, fmt.Errorf("the record of this stack's last apply is damaged: %w", err)
	}
	if m.Version > memoryVersion {
		return m, fmt.Errorf("this stack was last applied by a newer corbel (record version %d); upgrade corbel", m.Version)
	}
	return m, nil
}

func (m memory) save(ctx context.Context, s *engine.Session) error {
	m.Version = memoryVersion
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return s.Memory.Save(ctx, data)
}
