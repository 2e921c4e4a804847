package store_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/job"
	"github.com/corbel-iac/corbel/internal/server/store"
	"github.com/corbel-iac/corbel/internal/server/store/storetest"
)

var driftRun = store.NewRun{Request: api.RunRequest{Action: api.Drift}}

// applyAt applies some stacks at a commit, as a worker would.
func applyAt(b storetest.Bench, commit, graph string) {
	ctx, n := b.T.Context(), unseenRun
	n.Pinned = &store.Pinned{Commit: commit}
	b.Check(b.PutSource(ctx, *n.Pinned, []byte("files")))
	id := b.Begin(n, graph)
	whole, err := b.Run(ctx, id)
	b.Check(err)
	for _, s := range whole.Stacks {
		lease := b.Take(id, s.Address)
		b.Check(lease.NoteApplied(ctx))
		record := &ledger.Record{ID: s.Address, Address: addr.Parse(s.Address), Kind: s.Kind, Status: plan.Applied}
		b.Check(lease.Ledger().Put(ctx, record, nil, cty.NilVal))
		b.Check(lease.Finish(ctx, job.Report{Outcome: applied}))
	}
}

func expectCheckedAt(b storetest.Bench, commits map[string]string) {
	b.T.Helper()
	id := b.Begin(driftRun, "a b never")
	for address, want := range commits {
		if got := b.Finish(id, address, storetest.Outcome(plan.Unchanged)).Spec.Commit; got != want {
			b.T.Errorf("%s is checked at the commit %q, want %q", address, got, want)
		}
	}
}

func TestEachStackIsCheckedAsItWasApplied(t *testing.T) {
	b := storetest.New(t)
	applyAt(b, "one", "a b")
	applyAt(b, "two", "a")
	expectCheckedAt(b, map[string]string{"a": "two", "b": "one", "never": "two"})

	b.Check(b.Prune(t.Context(), time.Now().Add(365*24*time.Hour)))
	if files, err := b.Source(t.Context(), store.Pinned{Commit: "one"}); files == nil {
		t.Errorf("the commit of b is gone: %v", err)
	}
}

func TestAStackAtItsOwnCommitHasNoVicinity(t *testing.T) {
	b := storetest.New(t)
	applyAt(b, "one", "a b")
	applyAt(b, "two", "a")
	id, found := b.Create(driftRun), job.Preparation{Vicinities: map[addr.Stack]job.Vicinity{}}
	for _, name := range []string{"a", "b"} {
		a := addr.Parse(name)
		found.Schedule.Stacks = append(found.Schedule.Stacks, flow.Member{Address: a, ID: name, Kind: "thing"})
		found.Vicinities[a] = job.Vicinity{IDs: map[addr.Stack]string{a: name}, Files: []string{"corbel.hcl"}}
	}
	b.Check(b.Take(id, "").Prepared(t.Context(), found))
	if b.Take(id, "a").Vicinity == nil {
		t.Error("a stack at the run's commit reads the whole project")
	}
	if lease := b.Take(id, "b"); lease.Vicinity != nil || len(lease.Schedule.Stacks) != 2 {
		t.Errorf("a stack at an older commit reads only what the newer one has: %+v", lease.Vicinity)
	}
}

func TestAnUpgradeGivesEachStackItsCommit(t *testing.T) {
	key, err := secret.NewKey()
	b := storetest.Bench{T: t}
	b.Check(err)
	options := store.Options{Dir: t.TempDir(), Keys: &secret.Keyring{Text: key.Text()}, Log: slog.New(slog.DiscardHandler)}
	b.Store, err = store.Open(t.Context(), options)
	b.Check(err)
	b.Check(b.CreateDeployment(t.Context(), "test", storetest.Deployment, store.Change{}))
	b.AddWorker()
	applyAt(b, "one", "a b")
	check, drifted := b.Begin(driftRun, "a"), storetest.Outcome(plan.Changes)
	drifted.Result.Drift = []event.Change{{Address: "x"}}
	b.Finish(check, "a", drifted)
	b.Check(b.Downgrade(t.Context(), 2))
	b.Check(b.Close())

	b.Store, err = store.Open(t.Context(), options)
	b.Check(err)
	defer b.Close()
	b.AddWorker()
	if found := b.Expect(check, "succeeded a=changes").Drifted; found != 1 {
		t.Errorf("the old check found drift in %d stacks", found)
	}
	applyAt(b, "two", "a")
	expectCheckedAt(b, map[string]string{"a": "two", "b": "one", "never": "two"})
}
