package run_test

import (
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
)

func TestChangedSkipsOnlyWhatWasAppliedWhole(t *testing.T) {
	p := newAppliedProject(t, pair(`size = "s"`, `size = stack.net.size`))
	p.expect(p.once(flow.ApplyUnseen, ifChanged), "net=skipped db=skipped", "")

	p.Configure(pair(`size = "m"`, `size = stack.net.size`))
	targeted := plan.Options{Mode: plan.Apply, Targets: []string{"object"}}
	p.expect(p.once(flow.ApplyUnseen, targeted, "net"), "net=applied", "update net")
	p.expect(p.once(flow.ApplyUnseen, ifChanged), "net=unchanged db=applied", "update db")
	p.expect(p.once(flow.ApplyUnseen, ifChanged), "net=skipped db=skipped", "")
}

// newProjectWithOldRecord returns one in which db is to be applied, and the ledger has
// outputs of net that are no longer true.
func newProjectWithOldRecord(t *testing.T) project {
	p := newAppliedProject(t, pair(`size = "s"`, `size = stack.net.size`))
	p.Configure(pair(`size = "s"`, `size = "big-${stack.net.size}"`))
	p.Cloud.Resize("net", "m")
	return p
}

func TestARecordThatProvesWrongIsNotTrustedAgain(t *testing.T) {
	p := newProjectWithOldRecord(t)
	p.expect(p.once(flow.ApplyUnseen, ifChanged), "net=skipped db=applied", "update db")
	p.expect(p.once(flow.Plan, ifChanged, "net"), "net=changes", "")
}

func TestDistrustLeavesAloneARecordThatAnotherRunHasWritten(t *testing.T) {
	p := newProjectWithOldRecord(t)
	p.Cloud.BeforeOutputs = func(id string) {
		theirs := p.record(id)
		theirs.Run = "another"
		p.check(p.Ledger.Put(t.Context(), theirs, nil, cty.NilVal))
	}
	p.expect(p.once(flow.ApplyUnseen, ifChanged), "net=skipped db=applied", "update db")
	if record := p.record("net"); record.Run != "another" || record.Partial {
		t.Errorf("the other run's record became %+v", record)
	}
}

func TestTheIntentIsRecordedBeforeTheEngineApplies(t *testing.T) {
	p := newProject(t, `stack "thing" "a" {}`)
	var during *ledger.Record
	p.Cloud.BeforeApply = func(id string) (err error) {
		during, err = p.Ledger.Record(t.Context(), id)
		return err
	}
	p.mustApply()
	if during == nil || during.Status != plan.Unknown || p.record("a").Status != plan.Applied {
		t.Errorf("the record was %+v during the apply, and %+v after it", during, p.record("a"))
	}
}

func TestDriftIsToldFromWhatIsYetToBeApplied(t *testing.T) {
	p := newAppliedProject(t, pair(`size = "s"`, `size = "s"`))
	p.Cloud.Resize("net", "m")
	p.Configure(pair(`size = "s"`, `size = "m"`))
	progress := p.once(flow.Drift, toApply)
	net, db := resultOf(progress, "net"), resultOf(progress, "db")
	if len(net.Drift) != 1 || len(net.Changes) != 0 || len(db.Drift) != 0 || len(db.Changes) != 1 {
		t.Errorf("net came out as %+v, and db as %+v", net, db)
	}
	p.expectLeftovers(0)
}

func TestAStackIsNotDestroyedUnderItsDependant(t *testing.T) {
	p := newAppliedProject(t, inEast)
	progress := p.once(flow.ApplyUnseen, toDestroy, "net")
	p.expect(progress, "net=held", "")
	p.expectError(progress, "net", "not selected: db")
	p.expect(p.once(flow.ApplyUnseen, toDestroy), "db=destroyed net=destroyed", "delete db, delete net")
}
