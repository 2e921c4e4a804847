package ledger

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/lock"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/testenv/pgtest"
	"github.com/corbel-iac/corbel/internal/value"
)

type opener func(scope string, keys *secret.Keyring) (*Ledger, error)

func TestSQLite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b?#é.db")
	contract(t, func(scope string, keys *secret.Keyring) (*Ledger, error) {
		return OpenSQLite(t.Context(), path, scope, keys)
	})
	if data, err := os.ReadFile(path); err != nil || !bytes.Contains(data, []byte("prod/a")) || bytes.Contains(data, []byte(hidden)) {
		t.Errorf("the file must have addresses in clear and nothing else: %v", err)
	}
}

func TestPostgres(t *testing.T) {
	url := pgtest.Start(t)
	open := func(scope string, keys *secret.Keyring) (*Ledger, error) {
		return OpenPostgres(t.Context(), url, scope, keys)
	}
	l := must(open("locks", newKeys(t)))(t)
	defer l.Close()
	first := must(l.Lock(t.Context(), "a", lock.Me("apply")))(t)
	_, err := l.Lock(t.Context(), "a", lock.Me("plan"))
	if held, ok := errors.AsType[*lock.HeldError](err); !ok || held.Holder.Command != "apply" {
		t.Errorf("a second taker gets %v", err)
	}
	first.Inherit()
	first.Release()
	must(l.Lock(t.Context(), "a", lock.Me("plan")))(t).Release()
	contract(t, open)
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKeys(t *testing.T) *secret.Keyring {
	return &secret.Keyring{Text: must(secret.NewKey())(t).Text()}
}

const hidden = "hidden-text"

func contract(t *testing.T, open opener) {
	t.Run("first opens at once", func(t *testing.T) {
		keys := newKeys(t)
		var group sync.WaitGroup
		for _, id := range []string{"a", "b", "c", "d"} {
			group.Go(func() {
				l, err := open("race", keys)
				if err == nil {
					err = errors.Join(l.Put(t.Context(), &Record{ID: id}, nil, cty.NilVal), l.Close())
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		l := must(open("race", keys))(t)
		defer l.Close()
		if n := len(must(l.Records(t.Context()))(t)); n != 4 {
			t.Errorf("%d records", n)
		}
	})
	t.Run("keys", func(t *testing.T) {
		old, next := newKeys(t), newKeys(t)
		l := must(open("keys", old))(t)
		check(t, errors.Join(l.Memory("a").Save(t.Context(), []byte(hidden)), l.Close()))
		if _, err := open("keys", next); err == nil || !strings.Contains(err.Error(), must(old.Get())(t).Recipient()) {
			t.Errorf("another key gets %v", err)
		}
		check(t, must(open("keys", &secret.Keyring{Text: next.Text + old.Text}))(t).Close())
		l = must(open("keys", next))(t)
		defer l.Close()
		if got := must(l.Memory("a").Load(t.Context()))(t); string(got) != hidden {
			t.Errorf("after a change of key the memory is %q", got)
		}
	})
	// Migrations come last, since they leave a version that this release refuses.
	for _, test := range []struct {
		name string
		run  func(*testing.T, *Ledger)
	}{{"records", testRecords}, {"runs", testRuns}, {"migrations", testMigrations}} {
		t.Run(test.name, func(t *testing.T) {
			l := must(open(test.name, newKeys(t)))(t)
			defer l.Close()
			test.run(t, l)
		})
	}
}

func testRecords(t *testing.T, l *Ledger) {
	ctx, root := t.Context(), filepath.Join(t.TempDir(), "root")
	check(t, errors.Join(os.Mkdir(root, 0o755), os.WriteFile(root+"/run.sh", []byte(hidden), 0o755), os.WriteFile(root+"/../up", nil, 0o644)))
	st := &engine.Stack{Root: root, Settings: value.Store(cty.StringVal(hidden).Mark(value.Sensitive))}
	st.Source = must((&source.Scanner{Root: root}).Scan([]source.Path{"//", "//../up"}))(t)
	record := &Record{ID: "a", Address: addr.Parse("prod/a"), Status: plan.Applied, Head: Head{Error: hidden}}
	check(t, l.Put(ctx, record, st, cty.StringVal(hidden)))
	check(t, l.Put(ctx, &Record{ID: "b"}, st, cty.NilVal))

	record.Status = plan.Unknown
	check(t, errors.Join(l.Put(ctx, record, nil, cty.NilVal), l.Memory("b").Save(ctx, []byte("x")), l.Delete(ctx, "b"), os.RemoveAll(root)))
	if got := must(l.Records(ctx))(t); len(got) != 1 || got[0].Status != plan.Unknown || got[0].Error != hidden || must(l.Memory("b").Load(ctx))(t) != nil {
		t.Errorf("the records are %+v", got)
	}
	if !must(l.Outputs(ctx, "a"))(t).RawEquals(cty.StringVal(hidden)) || !must(l.Stack(ctx, "a"))(t).Settings.RawEquals(st.Settings.Value) {
		t.Error("an intent lost the outputs or settings")
	}
	restored, missing, err := Restore(ctx, l, st.Source, t.TempDir(), "root")
	check(t, err)
	if got := must((&source.Scanner{Root: restored}).Scan([]source.Path{"//", "//../up"}))(t); got.Digest() != st.Source.Digest() || len(missing) > 0 {
		t.Errorf("restored %v, less %v", got, missing)
	}
	check(t, l.Put(ctx, record, &engine.Stack{}, cty.NilVal))
	if _, missing, _ := Restore(ctx, l, st.Source, t.TempDir(), "root"); len(missing) != 2 {
		t.Error("files that no stack has are still stored")
	}
}

type collector []event.Event

func (c *collector) Handle(e event.Event) { *c = append(*c, e) }

func testRuns(t *testing.T, l *Ledger) {
	ctx := t.Context()
	for i := range KeepRuns + 5 {
		check(t, l.exec(ctx, `INSERT INTO corbel_runs VALUES ($1, $2, 'plan', '', $3, NULL, NULL)`, strings.Repeat("x", i+1), l.scope, time.Now().Add(-KeepAge).UnixMilli()-int64(i)-1))
	}
	recorder := must(l.Begin(ctx, "plan", "me", func() *flow.Progress { return &flow.Progress{} }))(t)
	log := event.NewLog(&secret.Scrubber{}, recorder)
	for range MaxLogBytes>>16 + 10 {
		event.StackLog{Log: log, Stack: "loud"}.Stdout(strings.Repeat("x", 1<<16))
	}
	event.StackLog{Log: log, Stack: "quiet"}.Stdout(hidden)
	log.Emit(event.Event{Type: event.Ended, Summary: &event.Summary{Command: "plan"}})
	check(t, recorder.Close())

	var events collector
	check(t, l.Events(ctx, recorder.ID, &events))
	if n := len(events); n != MaxLogBytes>>16+2 || events[n-2].Line != hidden || !strings.Contains(events[n-3].Line, "not kept") {
		t.Errorf("%d events were kept", n)
	}
	var runs []Run
	check(t, l.Runs(ctx, func(r Run) bool { runs = append(runs, r); return true }))
	if len(runs) != KeepRuns || runs[0].ID != recorder.ID || runs[0].Summary.Command != "plan" {
		t.Errorf("%d runs were kept, the first %+v", len(runs), runs[0])
	}
}

func testMigrations(t *testing.T, l *Ledger) {
	ctx := t.Context()
	check(t, l.Put(ctx, &Record{ID: "a"}, nil, cty.NilVal))
	const add = `ALTER TABLE corbel_stacks ADD COLUMN later TEXT`
	if l.Migrate(ctx, "corbel_version", append(migrations[:len(migrations):len(migrations)], []string{add, "nonsense"})) == nil {
		t.Fatal("a broken migration passed")
	}
	check(t, l.Migrate(ctx, "corbel_version", append(migrations[:len(migrations):len(migrations)], []string{add})))
	if must(l.Record(ctx, "a"))(t) == nil {
		t.Error("the record was lost")
	}
	if err := l.Migrate(ctx, "corbel_version", migrations); err == nil || !strings.Contains(err.Error(), "upgrade corbel") {
		t.Errorf("a newer ledger gives %v", err)
	}
}
