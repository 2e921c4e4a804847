package ledger

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
)

// Retention: a run is kept while it is among the latest KeepRuns of its command
// or younger than KeepAge. Records and snapshots are kept until a destroy.
const (
	KeepRuns = 100
	KeepAge  = 30 * 24 * time.Hour
	// MaxLogBytes is how much of one stack's output is kept for one run.
	MaxLogBytes = 16 << 20

	flushEvery = time.Second
	flushBytes = 1 << 20
)

// Run is one entry of the history.
type Run struct {
	ID      string    `json:"id"`
	Command string    `json:"command"`
	Actor   string    `json:"actor"`
	Started time.Time `json:"started"`
	// Ended and Summary are unset for a run that is going on, or was killed.
	Ended   time.Time      `json:"ended,omitzero"`
	Summary *event.Summary `json:"summary,omitempty"`
}

// Recorder is an event.Sink that stores a run's events, in batches.
type Recorder struct {
	// ID is the run's id.
	ID string

	l       *Ledger
	command string
	mu      sync.Mutex
	batch   []event.Event
	size    int
	logged  Quota
	timer   *time.Timer
	summary *event.Summary
	err     error
}

// Begin adds a run to the history.
func (l *Ledger) Begin(ctx context.Context, command, actor string) (*Recorder, error) {
	now := time.Now()
	r := &Recorder{ID: RunID(now, 3), l: l, command: command, logged: Quota{}}
	return r, l.exec(ctx, `INSERT INTO corbel_runs VALUES ($1, $2, $3, $4, $5, NULL, NULL)`, r.ID, l.scope, command, actor, now.UnixMilli())
}

// RunID returns the time and some random bytes, as the name of a run.
func RunID(now time.Time, randomBytes int) string {
	random := make([]byte, randomBytes)
	_, _ = rand.Read(random) // it never fails
	return now.UTC().Format("20060102-150405-") + hex.EncodeToString(random)
}

// Size is about the number of bytes that an event takes to keep.
func Size(e event.Event) int { return len(e.Line) + 100 }

// Quota counts each stack's output against MaxLogBytes.
type Quota map[string]int

// Admit reports whether an event is kept. The line that passes the limit is
// replaced by one that says so.
func (q Quota) Admit(e *event.Event) bool {
	if e.Type != event.Output {
		return true
	}
	before := q[e.Stack]
	if q[e.Stack] += Size(*e); q[e.Stack] > MaxLogBytes {
		e.Stream, e.Line = event.Stderr, "(the rest of this stack's output is not kept: it passed "+strconv.Itoa(MaxLogBytes>>20)+" MB)"
	}
	return before <= MaxLogBytes
}

// Handle stores an event within a second.
func (r *Recorder) Handle(e event.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.logged.Admit(&e) {
		return
	}
	if e.Summary != nil {
		r.summary = e.Summary
	}
	r.batch, r.size = append(r.batch, e), r.size+Size(e)
	if r.size >= flushBytes {
		r.flush()
	} else if r.timer == nil {
		r.timer = time.AfterFunc(flushEvery, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.flush()
		})
	}
}

func (r *Recorder) flush() {
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
	if len(r.batch) == 0 {
		return
	}
	sealed, err := r.l.box.sealJSON("events/"+r.ID, r.batch)
	if err == nil {
		err = r.l.exec(context.Background(), `INSERT INTO corbel_events VALUES ($1, $2, $3)`, r.ID, r.batch[0].Seq, sealed)
	}
	if r.err == nil {
		r.err = err
	}
	r.batch, r.size = nil, 0
}

// Close ends the run, and drops the runs that are past their retention.
func (r *Recorder) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flush()
	summary, err := r.l.box.sealJSON("summary/"+r.ID, r.summary)
	if err != nil {
		return err
	}
	now := time.Now()
	return errors.Join(r.err, r.l.write(context.Background(), func(ctx context.Context, tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `UPDATE corbel_runs SET ended_ms = $2, summary = $3 WHERE id = $1`, r.ID, now.UnixMilli(), summary); err != nil {
			return err
		}
		const expired = `(SELECT id FROM corbel_runs WHERE scope = $1 AND command = $2 AND started_ms < $3 AND id NOT IN
			(SELECT id FROM corbel_runs WHERE scope = $1 AND command = $2 ORDER BY started_ms DESC LIMIT $4))`
		for _, statement := range []string{`DELETE FROM corbel_events WHERE run IN `, `DELETE FROM corbel_runs WHERE id IN `} {
			if _, err := tx.ExecContext(ctx, statement+expired, r.l.scope, r.command, now.Add(-KeepAge).UnixMilli(), KeepRuns); err != nil {
				return err
			}
		}
		return nil
	}))
}

var errEnough = errors.New("enough")

// Runs calls visit for each run, the latest first, until it returns false. visit
// must not use the ledger.
func (l *Ledger) Runs(ctx context.Context, visit func(Run) bool) error {
	err := l.each(ctx, func(rows *sql.Rows) error {
		var r Run
		var started int64
		var ended sql.NullInt64
		var summary []byte
		if err := rows.Scan(&r.ID, &r.Command, &r.Actor, &started, &ended, &summary); err != nil {
			return err
		}
		if r.Started = time.UnixMilli(started); ended.Valid {
			r.Ended = time.UnixMilli(ended.Int64)
			if err := l.box.openJSON("summary/"+r.ID, summary, &r.Summary); err != nil {
				return err
			}
		}
		if !visit(r) {
			return errEnough
		}
		return nil
	}, `SELECT id, command, actor, started_ms, ended_ms, summary FROM corbel_runs WHERE scope = $1 ORDER BY started_ms DESC, id DESC`, l.scope)
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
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
