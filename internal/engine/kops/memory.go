package kops

import (
	"context"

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
	err = s.Recall(ctx, memoryVersion, &m)
	return m, err
}

func (m memory) save(ctx context.Context, s *engine.Session) error {
	m.Version = memoryVersion
	return s.Remember(ctx, m)
}
