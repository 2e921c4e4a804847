package worker

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/job"
	"github.com/corbel-iac/corbel/internal/server/store"
	"github.com/corbel-iac/corbel/internal/server/store/storetest"
)

var (
	planRequest  = api.RunRequest{Action: api.Plan}
	applyRequest = api.RunRequest{Action: api.Apply, AutoApprove: true}
)

// serve returns the service of a job that has the turn of the stack "own". The stack
// "other" is applied.
func serve(t *testing.T, request api.RunRequest) (service, storetest.Bench) {
	b := storetest.New(t)
	other := &ledger.Record{ID: "other", Status: plan.Applied, Run: "earlier"}
	b.Check(b.Ledger(storetest.Deployment).Put(t.Context(), other, nil, cty.NilVal))
	id := b.Begin(store.NewRun{Request: request, Pinned: &store.Pinned{Commit: "abc"}}, "own")
	s := &supervisor{
		worker: &Worker{Config: Config{Store: b.Store, Log: slog.New(slog.DiscardHandler)}},
		lease:  b.Take(id, "own"),
		alive:  t.Context(),
	}
	s.stops.changed = make(chan struct{})
	return service{s}, b
}

func put(s service, id string) error {
	return s.Put(job.Put{Record: ledger.Record{ID: id, Status: plan.Unknown}}, &ledger.Record{})
}

func recordOf(b storetest.Bench, id string) *ledger.Record {
	record, err := b.Ledger(storetest.Deployment).Record(b.T.Context(), id)
	b.Check(err)
	return record
}

func TestOnlyAnApplyWritesARecordAndOnlyItsOwn(t *testing.T) {
	planning, _ := serve(t, planRequest)
	if put(planning, "own") == nil || planning.Delete("own", nil) == nil {
		t.Error("a plan wrote its stack's record")
	}
	applying, b := serve(t, applyRequest)
	if put(applying, "other") == nil || applying.Delete("other", nil) == nil {
		t.Error("an apply wrote another stack's record")
	}
	b.Check(put(applying, "own"))
	if recordOf(b, "own") == nil || recordOf(b, "other").Status != plan.Applied {
		t.Error("the ledger does not have just the write that was allowed")
	}
}

func TestAnyJobMayDistrustARecordThatIsAsItSawIt(t *testing.T) {
	s, b := serve(t, planRequest)
	b.Check(s.MarkPartial(job.Mark{ID: "other", Stamp: "that of an older record"}, nil))
	if recordOf(b, "other").Partial {
		t.Error("a newer record was marked")
	}
	b.Check(s.MarkPartial(job.Mark{ID: "other", Stamp: recordOf(b, "other").Stamp()}, nil))
	if record := recordOf(b, "other"); !record.Partial || record.Run != "earlier" {
		t.Errorf("the record is %+v", record)
	}
}

func TestTheCommitIsNotedWithTheFirstRecordOfAnApply(t *testing.T) {
	s, b := serve(t, applyRequest)
	b.Check(put(s, "own"))
	d, err := b.Deployment(t.Context(), storetest.Deployment)
	if err != nil || d.Applied == nil || d.Applied.Commit != "abc" {
		t.Errorf("what was applied is %+v: %v", d.Applied, err)
	}
}

func TestAJobCannotSayHowItsRunStands(t *testing.T) {
	s, b := serve(t, planRequest)
	forged := []event.Event{{Type: event.Approved, Actor: "forged"}, {Type: event.Warning, Message: "kept"}}
	b.Check(s.Emit(forged, nil))
	b.Check(s.lease.Finish(t.Context(), job.Report{Outcome: storetest.Outcome(plan.Unchanged)}))
	var log string
	b.Check(b.Follow(t.Context(), s.lease.Job.Run, 0, time.Minute, func(events []api.Logged) error {
		for _, e := range events {
			log += string(e.JSON)
		}
		return nil
	}))
	if strings.Contains(log, "forged") || !strings.Contains(log, "kept") {
		t.Errorf("the log is %s", log)
	}
}

func TestAJobIsStoppedOnceItsLeaseIsLost(t *testing.T) {
	s, b := serve(t, applyRequest)
	b.Check(s.lease.Abandon(t.Context(), "lost"))
	if err := put(s, "own"); !errors.Is(err, store.ErrFenced) {
		t.Fatalf("a write gives %v", err)
	}
	b.Check(s.Stop(0, nil)) // this returns only when the job has been told to stop
}

func TestTheOrderHasNoRepositoryURL(t *testing.T) {
	s, b := serve(t, planRequest)
	s.worker.sandbox = &sandbox{dir: t.TempDir()}
	s.lease.Spec.Settings.GitURL = "https://user:secret@127.0.0.1/shop.git"
	order, err := s.newOrder()
	b.Check(err)
	if order.Settings.GitURL != "" || order.StackID != "own" {
		t.Errorf("the order is %+v", order)
	}
}
