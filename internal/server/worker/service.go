package worker

import (
	"context"
	"errors"
	"slices"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/server/job"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// service is the job.Service. It trusts the job with its own deployment, and with
// nothing else: no path that the job names is opened here.
type service struct{ t *turn }

// ledger calls f with the deployment's fenced ledger.
func (s *service) ledger(f func(context.Context, *ledger.Ledger) error) error {
	return s.t.persist(func(ctx context.Context) error { return f(ctx, s.t.lease.Ledger()) })
}

func (s *service) Order(_ job.None, order *job.Order) error {
	*order = s.t.order
	return nil
}

func (s *service) Stop(seen int, _ *int) error {
	if !s.t.stops.beyond(seen) {
		return errors.New("the job has ended")
	}
	return nil
}

// Emit drops the types of event that say how the run stands, which are the store's.
func (s *service) Emit(events []event.Event, _ *job.None) error {
	events = slices.DeleteFunc(events, func(e event.Event) bool {
		return !slices.Contains([]event.Type{event.Phase, event.Output, event.Warning, event.Planned}, e.Type)
	})
	s.t.mu.Lock()
	defer s.t.mu.Unlock()
	return s.t.persist(func(ctx context.Context) error { return s.t.lease.Emit(ctx, events) })
}

func (s *service) Prepared(found job.Preparation, _ *job.None) error {
	s.t.mu.Lock()
	defer s.t.mu.Unlock()
	if s.t.lease.Prepares() {
		s.t.preparation = &found
	}
	return nil
}

func (s *service) Finished(outcome run.Outcome, _ *job.None) error {
	s.t.mu.Lock()
	defer s.t.mu.Unlock()
	if !s.t.lease.Prepares() {
		s.t.outcome = &outcome
	}
	return nil
}

func (s *service) Records(_ job.None, records *[]*ledger.Record) error {
	return s.ledger(func(ctx context.Context, l *ledger.Ledger) error {
		found, err := l.Records(ctx)
		*records = append([]*ledger.Record{}, found...)
		return err
	})
}

func (s *service) Record(id string, found *job.Found[*ledger.Record]) error {
	return s.ledger(func(ctx context.Context, l *ledger.Ledger) (err error) {
		found.Value, err = l.Record(ctx, id)
		return err
	})
}

func (s *service) Outputs(id string, found *job.Found[value.Stored]) error {
	return s.ledger(func(ctx context.Context, l *ledger.Ledger) (err error) {
		found.Value.Value, err = l.Outputs(ctx, id)
		return err
	})
}

func (s *service) Stack(id string, found *job.Found[*engine.Stack]) error {
	return s.ledger(func(ctx context.Context, l *ledger.Ledger) (err error) {
		found.Value, err = l.Stack(ctx, id)
		return err
	})
}

func (s *service) File(hash string, file *job.File) error {
	return s.ledger(func(ctx context.Context, l *ledger.Ledger) (err error) {
		file.Content, file.Kept, err = l.File(ctx, hash)
		return err
	})
}

func (s *service) Put(put job.Put, stored *ledger.Record) error {
	if err := s.noteApplied(); err != nil {
		return err
	}
	*stored = put.Record
	return s.ledger(func(ctx context.Context, l *ledger.Ledger) error {
		return l.PutFrom(ctx, stored, put.Stack, put.Outputs.Value, func(f source.File) []byte { return put.Files[f.Hash] })
	})
}

// noteApplied comes before the first record of an apply, so that a destroy always
// has the commit of whatever may have been made.
func (s *service) noteApplied() error {
	t := s.t
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.noted || !t.lease.Task.Changes() || t.lease.Terms.Request.Options().Mode != plan.Apply {
		return nil
	}
	err := t.persist(t.lease.NoteApplied)
	t.noted = err == nil
	return err
}

func (s *service) Delete(id string, _ *job.None) error {
	return s.ledger(func(ctx context.Context, l *ledger.Ledger) error { return l.Delete(ctx, id) })
}

func (s *service) LoadMemory(id string, found *job.Found[[]byte]) error {
	return s.ledger(func(ctx context.Context, l *ledger.Ledger) (err error) {
		found.Value, err = l.Memory(id).Load(ctx)
		return err
	})
}

func (s *service) SaveMemory(m job.Memory, _ *job.None) error {
	return s.ledger(func(ctx context.Context, l *ledger.Ledger) error { return l.Memory(m.ID).Save(ctx, m.Data) })
}

func (s *service) Claim(location string, _ *job.None) error {
	return s.t.persist(func(ctx context.Context) error { return s.t.lease.ClaimPlace(ctx, location) })
}

func (s *service) Database(id engine.Identity, db *engine.Database) error {
	if id.Deployment != s.t.lease.Deployment || !s.t.Store.Shared() {
		return errors.New("that stack has no state in the server's database")
	}
	return s.t.persist(func(ctx context.Context) (err error) {
		*db, err = s.t.Store.StateDatabase(ctx, id)
		return err
	})
}
