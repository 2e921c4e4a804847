package run_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/corbel-iac/corbel/internal/run/flow"
)

func TestASavedPlanIsRefusedOnceItIsStale(t *testing.T) {
	const readsNet = `size = "db-${stack.net.size}"`
	for _, test := range []struct {
		name string
		// planned is configured when the plan of db is saved, and meanwhile is called after that.
		planned   string
		meanwhile func(project)
		// refusal is empty if the plan is applied.
		refusal string
	}{
		{
			name:      "nothing has changed",
			planned:   pair(`size = "s"`, `size = "big-${stack.net.size}"`),
			meanwhile: func(project) {},
		},
		{
			name:      "only another stack's settings have changed",
			planned:   pair(`size = "s"`, `size = "big-${stack.net.size}"`),
			meanwhile: func(p project) { p.Configure(pair(`size = "m"`, `size = "big-${stack.net.size}"`)) },
		},
		{
			name:      "its settings have changed",
			planned:   pair(`size = "s"`, `size = "big-${stack.net.size}"`),
			meanwhile: func(p project) { p.Configure(pair(`size = "s"`, `size = "huge-${stack.net.size}"`)) },
			refusal:   "the plan is stale: its settings changed",
		},
		{
			name:      "an output that it read has changed",
			planned:   pair(`size = "s"`, `size = "big-${stack.net.size}"`),
			meanwhile: func(p project) { p.Cloud.Resize("net", "m") },
			refusal:   "the upstream output net.size changed",
		},
		{
			name:      "it has become protected",
			planned:   pair(`size = "s"`, readsNet+"\nzone = \"west\""),
			meanwhile: func(p project) { p.Configure(pair(`size = "s"`, readsNet+"\nzone = \"west\"\nprotect = true")) },
			refusal:   "protect = true",
		},
		{
			name:    "it had nothing to do, and has been destroyed",
			planned: pair(`size = "s"`, readsNet),
			meanwhile: func(p project) {
				p.expect(p.once(flow.ApplyUnseen, toDestroy, "db"), "db=destroyed", "delete db")
			},
			refusal: "the stack itself changed",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			p := newAppliedProject(t, pair(`size = "s"`, readsNet))
			p.Configure(test.planned)
			saved := p.save(toApply, "db")
			test.meanwhile(p)
			progress := p.applySaved(saved, flow.AllowAll)
			if test.refusal == "" {
				p.expect(progress, "db=applied", "update db")
				return
			}
			p.expect(progress, "db=held", "")
			p.expectError(progress, "db", test.refusal)
		})
	}
}

func TestAPlanToCreateIsStaleOnceTheStackExists(t *testing.T) {
	p := newProject(t, `stack "thing" "a" {}`)
	saved := p.save(toApply)
	p.mustApply()
	progress := p.applySaved(saved, flow.AllowAll)
	p.expect(progress, "a=held", "")
	p.expectError(progress, "a", "the stack itself changed")
}

func TestADeferredStackIsStaleOnceItsOwnSettingsChange(t *testing.T) {
	p := newProject(t, pair("", "zone = stack.net.id\nsize = \"s\""))
	saved := p.save(toApply)
	p.Configure(pair("", "zone = stack.net.id\nsize = \"m\""))
	progress := p.applySaved(saved, flow.AllowAll)
	p.expect(progress, "net=applied db=held", "create net")
	p.expectError(progress, "db", "the plan is stale")
}

func TestADeferredStackIsStaleOnceFindupFindsAnotherPath(t *testing.T) {
	p := newProject(t, pair("", `zone = "${stack.net.id}${findup("a/b", "corbel-zone", "none")}"`))
	saved := p.save(toApply)
	if err := os.WriteFile(filepath.Join(p.Root, "corbel-zone"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	progress := p.applySaved(saved, flow.AllowAll)
	p.expect(progress, "net=applied db=held", "create net")
	p.expectError(progress, "db", "the path that findup() gives changed")
}

func TestAnOutputThatChangesDuringTheQuestionHoldsItsReader(t *testing.T) {
	p := newAppliedProject(t, pair(`size = "s"`, `size = stack.net.size`))
	p.Configure(pair(`size = "s"`, `size = "big-${stack.net.size}"`))
	progress, _ := p.review(flow.AllowNone, func(string) bool {
		p.Cloud.Resize("net", "m")
		return true
	})
	p.expect(progress, "net=unchanged db=held", "")
	p.expectError(progress, "db", "the upstream output net.size changed")
	p.expectLeftovers(0)
}
