package store_test

import (
	"testing"

	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/store"
	"github.com/corbel-iac/corbel/internal/server/store/storetest"
)

func TestABriefHasTheOptionsOfItsRun(t *testing.T) {
	for name, statement := range map[string]string{
		"without opening the terms": `UPDATE corbel_server_runs SET terms = x'00'`,
		"from before version 7":     `UPDATE corbel_server_runs SET plans_destroy = NULL, targeted = NULL`,
	} {
		b := storetest.New(t)
		want := map[string][2]bool{
			b.Create(planRun): {false, false},
			b.Create(store.NewRun{Request: api.RunRequest{Action: api.Plan, Destroy: true}}):             {true, false},
			b.Create(store.NewRun{Request: api.RunRequest{Action: api.Destroy, Targets: []string{"x"}}}): {false, true},
		}
		execute(b, statement)
		for id, flags := range want {
			brief, err := b.Brief(t.Context(), id)
			if err != nil || [2]bool{brief.Destroy, brief.Partial} != flags {
				t.Errorf("%s: the brief is %+v, want the flags %v: %v", name, brief, flags, err)
			}
		}
	}
}
