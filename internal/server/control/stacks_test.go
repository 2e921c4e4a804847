package control

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/store"
	"github.com/corbel-iac/corbel/internal/server/store/storetest"
)

const (
	shop     = storetest.Deployment
	password = "a long password"
)

// newControl returns one whose deployment has applied the stack a, and has the orphan old.
// An output of a holds a value of the deployment's env.
func newControl(t *testing.T) (*Control, storetest.Bench) {
	b := storetest.New(t)
	c := &Control{Store: b.Store, Kinds: config.Kinds{"thing": {Targetable: true}}}
	b.Check(c.Update(t.Context(), "test", shop, decode[api.DeploymentPatch](t, `{"env": {"DB": "`+password+`"}}`)))
	outputs := cty.ObjectVal(map[string]cty.Value{"url": cty.StringVal("db://" + password)})
	for _, id := range []string{"a", "old"} {
		record := &ledger.Record{ID: id, Address: addr.Parse(id), Kind: "thing", Status: plan.Applied}
		b.Check(b.Ledger(shop).Put(t.Context(), record, nil, outputs))
	}
	outcome := storetest.Outcome(plan.Applied)
	outcome.Resources, outcome.Listed = []engine.Resource{{Address: "bucket.logs"}}, true
	b.Finish(b.Begin(store.NewRun{Request: api.RunRequest{Action: api.Apply, AutoApprove: true}}, "a"), "a", outcome)
	return c, b
}

func TestDriftStandsUntilAWholeApply(t *testing.T) {
	c, b := newControl(t)
	expect := func(request api.RunRequest, drift []event.Change, want api.Health) {
		t.Helper()
		outcome := storetest.Outcome(plan.Unchanged)
		outcome.Result.Drift = drift
		b.Finish(b.Begin(store.NewRun{Request: request}, "a"), "a", outcome)
		d, err := c.Describe(t.Context(), shop)
		if err != nil || d.Health != want || strings.Join(d.Orphans, " ") != "old" {
			t.Fatalf("after %+v the deployment is %+v: %v", request, d, err)
		}
	}
	expect(api.RunRequest{Action: api.Drift}, []event.Change{{Address: "bucket.logs"}}, api.Drifted)
	expect(api.RunRequest{Action: api.Apply, AutoApprove: true, NoRefresh: true}, nil, api.Drifted)
	expect(api.RunRequest{Action: api.Apply, AutoApprove: true}, nil, api.Healthy)
}

func TestAWriteOnlySettingIsNotShown(t *testing.T) {
	c, b := newControl(t)
	stacks, err := c.Stacks(t.Context(), shop)
	b.Check(err)
	outputs, err := c.Outputs(t.Context(), shop, stacks, false)
	b.Check(err)
	d, err := c.Describe(t.Context(), shop)
	b.Check(err)
	shown, err := json.Marshal([]any{outputs, d})
	b.Check(err)
	if len(outputs) != 2 || !outputs[0].Sensitive || strings.Contains(string(shown), password) {
		t.Errorf("what is shown is %s", shown)
	}
}

func TestATargetMustBeInTheState(t *testing.T) {
	c, b := newControl(t)
	b.Check(c.checkTargets(t.Context(), shop, []string{"a"}, []string{"bucket.logs"}))
	err := c.checkTargets(t.Context(), shop, []string{"a"}, []string{"bucket.log"})
	if err == nil || !strings.Contains(err.Error(), `"bucket.logs"`) {
		t.Errorf("a near miss gives %v", err)
	}
}
