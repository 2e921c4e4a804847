package ledger

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/secret"
)

func allRuns(t *testing.T, l *Ledger) (runs []Run) {
	check(t, l.Runs(t.Context(), func(r Run) bool {
		runs = append(runs, r)
		return true
	}))
	return runs
}

func progressOf(t *testing.T, l *Ledger, id string, wantInferred bool) *flow.Progress {
	t.Helper()
	progress, inferred, err := l.Progress(t.Context(), id)
	if err != nil || inferred != wantInferred {
		t.Fatalf("the progress is inferred: %v, with the error %v", inferred, err)
	}
	return progress
}

func TestProgressIsStoredWhileARunGoesOnAndAtItsEnd(t *testing.T) {
	l := must(OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "ledger.db"), "", newKeys(t)))(t)
	defer l.Close()
	a, b := addr.Parse("a"), addr.Parse("b")
	schedule := flow.Schedule{Stacks: []flow.Member{{Address: a}, {Address: b, After: []addr.Stack{a}}}}
	progress := flow.NewProgress(schedule, plan.Options{NoRefresh: true})
	recorder := must(l.Begin(t.Context(), "apply", "me", func() *flow.Progress {
		copied := *progress
		copied.Turns = slices.Clone(copied.Turns)
		return &copied
	}))(t)

	progress.Turns[0].State = flow.Running
	recorder.Handle(event.Event{Type: event.Phase, Seq: 1})
	recorder.flush()
	if got := progressOf(t, l, recorder.ID, false); len(got.Turns) != 1 || got.Turns[0].State != flow.Running {
		t.Errorf("the run stands as %+v", got)
	}
	if run := allRuns(t, l)[0]; run.Summary != nil || !run.Ended.IsZero() {
		t.Errorf("a run that is going on is listed as %+v", run)
	}

	progress.Ending = flow.Declined
	recorder.Handle(event.Event{Type: event.Ended, Seq: 2, Summary: progress.Summary("apply")})
	check(t, recorder.Close())
	if got := progressOf(t, l, recorder.ID, false); got.Turns[1].Result.Address != "b" || got.Turns[1].After[0] != a {
		t.Errorf("the run ended as %+v", got)
	}
	run := allRuns(t, l)[0]
	if len(run.Summary.Stacks) != 2 || run.Overview.Ending != flow.Declined || !run.Overview.Options.NoRefresh {
		t.Errorf("the run is listed as %+v", run)
	}
}

func TestTheRunsOfTheFirstReleaseHaveAProgress(t *testing.T) {
	const released = "../../e2e/testdata/released/1/"
	path := filepath.Join(t.TempDir(), "ledger.db")
	check(t, os.WriteFile(path, must(os.ReadFile(released+"ledger.db"))(t), 0o600))
	l := must(OpenSQLite(t.Context(), path, "", &secret.Keyring{File: released + "test-key.txt"}))(t)
	defer l.Close()
	runs := allRuns(t, l)
	if len(runs) == 0 {
		t.Fatal("the sample has no run")
	}
	for _, run := range runs {
		progress := progressOf(t, l, run.ID, true)
		applies := run.Command == "apply"
		if run.Overview.Ending != flow.Succeeded || progress.Ending != flow.Succeeded ||
			run.Overview.Pass.Traits().Applies != applies || len(progress.Turns) != len(run.Summary.Stacks) {
			t.Errorf("the run %+v has the progress %+v", run, progress)
		}
		for _, turn := range progress.Turns {
			if turn.State != flow.Done || turn.Ended.IsZero() || !turn.Result.Status.OK() {
				t.Errorf("the run %s has the turn %+v", run.ID, turn)
			}
		}
	}
}

func TestTheEndingOfARunOfTheFirstRelease(t *testing.T) {
	declined := event.Result{Status: plan.Held, Error: "it was not approved"}
	for want, results := range map[flow.Ending][]event.Result{
		flow.Succeeded: {{Status: plan.Applied}},
		flow.Declined:  {declined, {Status: plan.Blocked}},
		flow.Cancelled: {{Status: plan.Applied}, {Status: plan.Interrupted}},
		flow.Failed:    {declined, {Status: plan.Held, Error: "it has protect = true"}},
	} {
		if got := inferEnding(&event.Summary{Stacks: results}); got != want {
			t.Errorf("%+v ended as %s, want %s", results, got, want)
		}
	}
}

// A field that is renamed or dropped would be lost from the runs that are stored already.
func TestAStoredProgressOpensWhole(t *testing.T) {
	frozen := must(os.ReadFile("testdata/released/run-with-progress.json"))(t)
	decoder := json.NewDecoder(bytes.NewReader(frozen))
	decoder.DisallowUnknownFields()
	var stored storedRun[flow.Progress]
	check(t, decoder.Decode(&stored))
	progress := joinResults(stored)
	db := progress.Turns[1]
	if progress.Pass != flow.ApplyApproved || progress.Ending != flow.Declined ||
		db.State != flow.Done || db.Result.Status != plan.Held {
		t.Errorf("the progress reads as %+v", progress)
	}
}
