package ledger

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// Record is the latest apply of one stack. There is one from the moment that an
// apply first starts until the stack is destroyed or forgotten.
type Record struct {
	ID      string
	Address addr.Stack
	Kind    string
	// Status is Unknown from the intent until the result.
	Status  plan.Status
	Run     string
	Updated time.Time
	Head

	// sealedHead is the Head as it was read from the database.
	sealedHead []byte
}

// Head is the encrypted part of a record that every run reads.
type Head struct {
	Digest plan.Digest   `json:"digest"`
	Target engine.Target `json:"target"`
	// Content sums up the source without its paths, to recognise a moved stack.
	Content string `json:"content,omitempty"`
	// Partial is true after a targeted apply, or a change to the state by other means.
	Partial bool `json:"partial,omitempty"`
	// Targeted is set while the stack's latest applies have been limited to some of its objects.
	Targeted *Targeted `json:"targeted,omitempty"`
	// Protect is a copy of the setting, to tell when the stored stack is out of date.
	Protect bool `json:"protect,omitempty"`
	// Pool says which workers may destroy it once it is an orphan.
	Pool string `json:"pool,omitempty"`
	// Labels are what the policies see of it once it is an orphan.
	Labels []string `json:"labels,omitempty"`
	// Stateful is true once the tool has had a state for the stack.
	Stateful bool `json:"stateful,omitempty"`
	// State is the version of that state which corbel last saw in an apply.
	State plan.State `json:"state,omitzero"`
	// ReadsOthers is true if its tool reads other stacks' outputs by itself.
	ReadsOthers bool `json:"reads_others,omitempty"`
	// Retired holds secrets that its state may still have, and its settings do not.
	Retired []string `json:"retired,omitempty"`
	// Upstreams are the ids of the stacks that it depended on.
	Upstreams []string `json:"upstreams,omitempty"`
	// Bindings says which stack each relative reference found.
	Bindings map[string]addr.Stack `json:"bindings,omitempty"`
	// Owed lists the events whose hooks have yet to succeed after the apply.
	Owed  []string `json:"owed,omitempty"`
	Error string   `json:"error,omitempty"`
	// Origin is zero in a record that the first release or a server wrote.
	Origin Origin `json:"origin,omitzero"`
}

// Targeted is what a stack's applies have done since the last one that covered all of it.
type Targeted struct {
	// Targets are the objects that they were limited to.
	Targets []string `json:"targets"`
	// WholeSettings are those that the rest of the stack still has. They are zero if there was
	// no such apply, or if it did not succeed.
	WholeSettings value.Stored `json:"whole_settings,omitzero"`
}

// Origin is who wrote a record, and from what. An apply that finds nothing new leaves it as it is.
type Origin struct {
	By     string `json:"by,omitempty"`
	Commit string `json:"commit,omitempty"`
	// UncommittedIn names the checkout, if its configuration differed from the Commit's.
	UncommittedIn string `json:"uncommitted_in,omitempty"`
	// Plan is the id of the saved plan that was being applied, if one was.
	Plan string `json:"plan,omitempty"`
}

// Stamp differs after every change to a record. That of no record is empty.
func (r *Record) Stamp() string {
	if r == nil {
		return ""
	}
	return fmt.Sprint(r.Run, " ", r.Status, " ", r.Updated.UnixMilli())
}

const recordColumns = `SELECT id, address, kind, status, run, updated_ms, head FROM corbel_stacks WHERE scope = $1`

// Records returns every record, sorted by address.
func (l *Ledger) Records(ctx context.Context) ([]*Record, error) {
	return l.records(ctx, recordColumns+` ORDER BY address, id`, l.scope)
}

// IDs returns the id of every record, in no order. Unlike Records, it decrypts nothing.
func (l *Ledger) IDs(ctx context.Context) (ids []string, err error) {
	err = l.each(ctx, func(rows *sql.Rows) error {
		var id string
		err := rows.Scan(&id)
		ids = append(ids, id)
		return err
	}, `SELECT id FROM corbel_stacks WHERE scope = $1`, l.scope)
	return ids, err
}

// Record returns the record of one id, or nil.
func (l *Ledger) Record(ctx context.Context, id string) (*Record, error) {
	found, err := l.records(ctx, recordColumns+` AND id = $2`, l.scope, id)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], err
}

func (l *Ledger) records(ctx context.Context, query string, args ...any) (all []*Record, err error) {
	err = l.each(ctx, func(rows *sql.Rows) error {
		r := &Record{}
		var address string
		var updated int64
		if err := rows.Scan(&r.ID, &address, &r.Kind, &r.Status, &r.Run, &updated, &r.sealedHead); err != nil {
			return err
		}
		r.Address, r.Updated = addr.Parse(address), time.UnixMilli(updated)
		all = append(all, r)
		return l.box.openJSON("head/"+r.ID, r.sealedHead, &r.Head)
	}, query, args...)
	return all, err
}

// Put stores a record in one step. A stack, if given, is stored with the files
// of its source; outputs, if not NilVal, are stored too. Otherwise what was
// stored of each before stays.
func (l *Ledger) Put(ctx context.Context, r *Record, st *engine.Stack, outputs cty.Value) error {
	return l.PutFrom(ctx, r, st, outputs, func(f source.File) []byte { return Content(st, f) })
}

// PutFrom is Put for a stack whose files are not on this disk.
func (l *Ledger) PutFrom(ctx context.Context, r *Record, st *engine.Stack, outputs cty.Value, content Reader) error {
	r.Updated = time.Now()
	head, err := l.box.sealJSON("head/"+r.ID, r.Head)
	var sealedStack, sealedOutputs any // nil is SQL's NULL
	if err == nil && st != nil {
		sealedStack, err = l.box.sealJSON("stack/"+r.ID, st)
	}
	if err == nil && outputs != cty.NilVal {
		sealedOutputs, err = l.box.sealJSON("outputs/"+r.ID, value.Store(outputs))
	}
	if err != nil {
		return err
	}
	return l.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO corbel_stacks VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
			ON CONFLICT (scope, id) DO UPDATE SET address = excluded.address, kind = excluded.kind,
				status = excluded.status, run = excluded.run, updated_ms = excluded.updated_ms, head = excluded.head,
				outputs = coalesce(excluded.outputs, corbel_stacks.outputs),
				stack = coalesce(excluded.stack, corbel_stacks.stack)`,
			l.scope, r.ID, r.Address.String(), r.Kind, string(r.Status), r.Run, r.Updated.UnixMilli(),
			head, sealedOutputs, sealedStack)
		if err != nil || st == nil {
			return err
		}
		return l.putFiles(ctx, tx, r.ID, st.Source, content)
	})
}

// MarkPartial sets Partial in a record, if that still has the stamp given. It changes
// nothing else, and never undoes another's write, so the caller needs no lock on the stack.
func (l *Ledger) MarkPartial(ctx context.Context, id, stamp string) error {
	record, err := l.Record(ctx, id)
	if err != nil || record == nil || record.Partial || record.Stamp() != stamp {
		return err
	}
	record.Partial = true
	head, err := l.box.sealJSON("head/"+id, record.Head)
	if err != nil {
		return err
	}
	// Every write seals the head with a new nonce, so an equal head means no write since.
	return l.exec(ctx, `UPDATE corbel_stacks SET head = $4, updated_ms = $5 WHERE scope = $1 AND id = $2 AND head = $3`,
		l.scope, id, record.sealedHead, head, time.Now().UnixMilli())
}

// Outputs returns those of the last apply that succeeded, or NilVal.
func (l *Ledger) Outputs(ctx context.Context, id string) (cty.Value, error) {
	var outputs value.Stored
	err := l.column(ctx, "outputs", id, &outputs)
	return outputs.Value, err
}

// AllOutputs is Outputs for every id, in one query. Each is decoded when it is
// first asked for.
func (l *Ledger) AllOutputs(ctx context.Context) (map[string]func() (cty.Value, error), error) {
	all := map[string]func() (cty.Value, error){}
	return all, l.each(ctx, func(rows *sql.Rows) error {
		var id string
		var sealed []byte
		err := rows.Scan(&id, &sealed)
		all[id] = sync.OnceValues(func() (cty.Value, error) {
			var outputs value.Stored
			err := l.box.openJSON("outputs/"+id, sealed, &outputs)
			return outputs.Value, l.fail(err)
		})
		return err
	}, `SELECT id, outputs FROM corbel_stacks WHERE scope = $1 AND outputs IS NOT NULL`, l.scope)
}

// Stack returns the settings of the latest apply, or nil.
func (l *Ledger) Stack(ctx context.Context, id string) (*engine.Stack, error) {
	var st *engine.Stack
	err := l.column(ctx, "stack", id, &st)
	return st, err
}

func (l *Ledger) column(ctx context.Context, name, id string, into any) error {
	sealed, err := l.blob(ctx, `SELECT `+name+` FROM corbel_stacks WHERE scope = $1 AND id = $2`, l.scope, id)
	if err != nil || sealed == nil {
		return err
	}
	return l.fail(l.box.openJSON(name+"/"+id, sealed, into))
}

// Delete drops a stack's record, memory and snapshot.
func (l *Ledger) Delete(ctx context.Context, id string) error {
	return l.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		for _, table := range []string{"corbel_stacks", "corbel_memories"} {
			_, err := tx.ExecContext(ctx, `DELETE FROM `+table+` WHERE scope = $1 AND id = $2`, l.scope, id)
			if err != nil {
				return err
			}
		}
		return l.putFiles(ctx, tx, id, nil, nil)
	})
}

// Memory returns the engine's memory of one stack.
func (l *Ledger) Memory(id string) engine.Memory { return memory{l, id} }

type memory struct {
	l  *Ledger
	id string
}

func (m memory) Load(ctx context.Context) ([]byte, error) {
	sealed, err := m.l.blob(ctx, `SELECT data FROM corbel_memories WHERE scope = $1 AND id = $2`, m.l.scope, m.id)
	if err != nil || sealed == nil {
		return nil, err
	}
	data, err := m.l.box.open("memory/"+m.id, sealed)
	return data, m.l.fail(err)
}

func (m memory) Save(ctx context.Context, record []byte) error {
	return m.l.exec(ctx, `INSERT INTO corbel_memories VALUES ($1, $2, $3)
		ON CONFLICT (scope, id) DO UPDATE SET data = excluded.data`,
		m.l.scope, m.id, m.l.box.seal("memory/"+m.id, record))
}
