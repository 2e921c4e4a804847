package cloudformation

import (
	"testing"

	"github.com/corbel-iac/corbel/internal/engine/enginetest"
	"github.com/corbel-iac/corbel/internal/plan"
)

func TestNoEchoNeedsAChangeSetOnlyInDoubt(t *testing.T) {
	t.Parallel()
	body := "Parameters: {Key: {Type: String, NoEcho: true}}\n" + things("A Value: !Ref Key")
	f := setUp(t, body)
	plans := func(key string, changeSets int, want ...string) *plan.Plan {
		t.Helper()
		f.set(body, `parameters = { Key = "`+key+`" }`)
		before := f.aws.Calls()["CreateChangeSet"]
		p := f.Plan(plan.Apply)
		mustPlan(t, p, want...)
		if made := f.aws.Calls()["CreateChangeSet"] - before; made != changeSets {
			t.Errorf("the plan made %d change sets, want %d", made, changeSets)
		}
		return p
	}
	f.Apply(plans("first-key", 0, "create A"))
	plans("first-key", 0)
	f.Apply(plans("second-key", 1, "update A"))
	plans("second-key", 0)

	// An update from another ledger leaves this one's record behind.
	own := f.Memory
	f.Memory = &enginetest.Memory{}
	plans("second-key", 1)
	f.Apply(plans("their-key", 1, "update A"))
	f.Memory = own
	plans("second-key", 1, "update A")
}
