package engine

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/corbel-iac/corbel/internal/plan"
)

// All that an engine stores is a JSON object with a "version", from 1. It reads
// each version up to its newest, and is held, with nothing done, by any other.

// The errors of ReadStored.
var (
	ErrNewer   = errors.New("was written by a newer corbel")
	ErrDamaged = errors.New("is damaged")
)

// ReadStored decodes what an engine stored. It looks at the version first, since
// a newer one may have given a field another type.
func ReadStored(data []byte, newest int, into any) error {
	var head struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal(data, &head)
	if head.Version > newest {
		return ErrNewer
	}
	if err != nil || head.Version < 1 || json.Unmarshal(data, into) != nil {
		return ErrDamaged
	}
	return nil
}

// ReadPayload decodes a plan's payload, or returns a *HeldError.
func ReadPayload(p *plan.Plan, newest int, into any) error {
	if err := ReadStored(p.Payload, newest, into); err != nil {
		return Held("the stack's saved plan %v; plan again", err)
	}
	return nil
}

// Recall decodes the stack's memory. If there is none, into stays as it is.
func (s *Session) Recall(ctx context.Context, newest int, into any) error {
	data, err := s.Memory.Load(ctx)
	if err != nil || len(data) == 0 {
		return err
	}
	err = ReadStored(data, newest, into)
	if errors.Is(err, ErrNewer) {
		return Held("the record of the stack's last run %v; upgrade corbel", err)
	}
	if err != nil {
		return Held("the record of the stack's last run %v; restore the ledger, or drop the record with `corbel forget /%s`, after which its commands run again",
			err, s.Stack.Address)
	}
	return nil
}

// Remember saves the stack's memory.
func (s *Session) Remember(ctx context.Context, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return s.Memory.Save(ctx, data)
}
