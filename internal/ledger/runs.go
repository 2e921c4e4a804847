package ledger

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/run/flow"
)

// Retention: a run is kept while it is among the latest KeepRuns of its command
// or younger than KeepAge. Records and snapshots are kept until a destroy.
const (
	KeepRuns = 100
	KeepAge  = 30 * 24 * time.Hour
)

// Run is one entry of the history.
type Run struct {
	ID      string    `json:"id"`
	Command string    `json:"command"`
	Actor   string    `json:"actor"`
	Started time.Time `json:"started"`
	// Ended, Summary and Overview are unset for a run that is going on, or was killed.
	Ended    time.Time      `json:"ended,omitzero"`
	Summary  *event.Summary `json:"summary,omitempty"`
	Overview flow.Overview  `json:"-"`
	// StackIDs has the id of each stack of the Summary. The first release stored none.
	StackIDs []string `json:"-"`
}

// storedRun is the form of the column summary. P is flow.Progress, or as much of it as
// a reader needs.
type storedRun[P any] struct {
	// Summary is nil until the run has ended.
	*event.Summary
	// Progress is nil in an entry that the first release wrote. Once there is a Summary,
	// the turns' results are there alone, in the same order.
	Progress *P `json:"progress,omitempty"`
}

// listedProgress is the part of a flow.Progress that a list of runs needs.
type listedProgress struct {
	flow.Overview
	Turns []struct {
		ID string `json:"id"`
	} `json:"turns"`
}

// endedRun returns what is stored of a run that has ended. It takes over the progress.
func endedRun(summary *event.Summary, progress *flow.Progress) storedRun[flow.Progress] {
	if summary != nil {
		for i := range progress.Turns {
			progress.Turns[i].Result = event.Result{}
		}
	}
	return storedRun[flow.Progress]{Summary: summary, Progress: progress}
}

// joinResults undoes endedRun.
func joinResults(stored storedRun[flow.Progress]) *flow.Progress {
	if stored.Summary != nil {
		for i := range min(len(stored.Stacks), len(stored.Progress.Turns)) {
			stored.Progress.Turns[i].Result = stored.Stacks[i]
		}
	}
	return stored.Progress
}

var errEnough = errors.New("enough")

// Runs calls visit for each run, the latest first, until it returns false. visit
// must not use the ledger.
func (l *Ledger) Runs(ctx context.Context, visit func(Run) bool) error {
	const query = `SELECT id, command, actor, started_ms, ended_ms, summary FROM corbel_runs
		WHERE scope = $1 ORDER BY started_ms DESC, id DESC`
	err := l.each(ctx, func(rows *sql.Rows) error {
		run, err := l.scanRun(rows)
		if err == nil && !visit(run) {
			return errEnough
		}
		return err
	}, query, l.scope)
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (l *Ledger) scanRun(rows *sql.Rows) (Run, error) {
	var run Run
	var started int64
	var ended sql.NullInt64
	var sealed []byte
	if err := rows.Scan(&run.ID, &run.Command, &run.Actor, &started, &ended, &sealed); err != nil {
		return run, err
	}
	run.Started = time.UnixMilli(started)
	if !ended.Valid {
		return run, nil
	}
	run.Ended = time.UnixMilli(ended.Int64)
	var stored storedRun[listedProgress]
	if err := l.box.openJSON("summary/"+run.ID, sealed, &stored); err != nil {
		return run, err
	}
	run.Summary = stored.Summary
	if stored.Progress == nil {
		run.Overview = inferOverview(run.Command, run.Summary)
		return run, nil
	}
	run.Overview = stored.Progress.Overview
	for _, turn := range stored.Progress.Turns {
		run.StackIDs = append(run.StackIDs, turn.ID)
	}
	return run, nil
}

// Progress returns how a run stands. Until the run has ended, that has only the stacks
// whose turns have begun, and may be a second behind. inferred is true if the run stored
// none, so that it was worked out from the events and lacks the order of the stacks.
func (l *Ledger) Progress(ctx context.Context, runID string) (_ *flow.Progress, inferred bool, _ error) {
	var command string
	var sealed []byte
	err := l.each(ctx, func(rows *sql.Rows) error {
		return rows.Scan(&command, &sealed)
	}, `SELECT command, summary FROM corbel_runs WHERE scope = $1 AND id = $2`, l.scope, runID)
	var stored storedRun[flow.Progress]
	if err == nil && sealed != nil {
		err = l.box.openJSON("summary/"+runID, sealed, &stored)
	}
	if err != nil {
		return nil, false, err
	}
	if stored.Progress != nil {
		return joinResults(stored), false, nil
	}
	replay := newReplay(command)
	err = l.Events(ctx, runID, replay)
	return replay.progress, true, err
}

// Events hands a run's events to a sink, in order.
func (l *Ledger) Events(ctx context.Context, run string, sink event.Sink) error {
	return l.EventsAfter(ctx, run, 0, sink)
}

// EventsAfter goes on from the seq of the last event that an earlier call handed over.
func (l *Ledger) EventsAfter(ctx context.Context, run string, seq int64, sink event.Sink) error {
	return l.each(ctx, func(rows *sql.Rows) error {
		var sealed []byte
		var batch []event.Event
		err := rows.Scan(&sealed)
		if err == nil {
			err = l.box.openJSON("events/"+run, sealed, &batch)
		}
		for _, e := range batch {
			sink.Handle(e)
		}
		return err
	}, `SELECT data FROM corbel_events WHERE run = $1 AND first_seq > $2 ORDER BY first_seq`, run, seq)
}
