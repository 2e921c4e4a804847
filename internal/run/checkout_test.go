package run_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/testenv"
)

func (p project) git(args ...string) {
	p.t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...)
	cmd.Dir, cmd.Env = p.Root, testenv.Loopback(p.t)
	if out, err := cmd.CombinedOutput(); err != nil {
		p.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
}

func (p project) commit() {
	p.t.Helper()
	p.git("init", "-q")
	p.git("add", ".")
	p.git("commit", "-q", "--allow-empty", "-m", "a commit")
}

// duringApplyOf calls f while a stack is being applied.
func (p project) duringApplyOf(stack string, f func()) {
	p.Cloud.BeforeApply = func(id string) error {
		if id == stack {
			f()
		}
		return nil
	}
}

func hook(event, command string) string {
	return "hook \"h\" {\non = [\"" + event + "\"]\ncommand = " + command + "\n}"
}

// readers are the ways in which db, whose plan waits for net, can read the file t/a.txt.
var readers = map[string]string{
	"watch":         `watch = ["t/*"]`,
	"file":          `size = file("t/a.txt")`,
	"beside an id":  `size = "${file("t/a.txt")}-${stack.net.id}"`,
	"template":      `size = join("", [for f in fileset("t", "*") : templatefile("t/${f}", { id = stack.net.id })])`,
	"unknown if":    `size = stack.net.id == "" ? "" : file(format("t/%s.txt", "a"))`,
	"unknown loop":  `size = join("", [for name in split(",", stack.net.id) : file("${"t"}/a.txt")])`,
	"unknown path":  `size = file("t/${stack.net.name == "thing" ? "a" : "b"}.txt")`,
	"a hook's file": hook("before_apply", `["sh", "t/a.txt"]`),
	"a hook's line": hook("before_apply", `["sh", "-c", "true && sh -e t/a.txt"]`),
}

func TestAFileThatIsEditedAfterThePlanHoldsItsReader(t *testing.T) {
	for name, reader := range readers {
		for _, moment := range []string{"never", "before the apply", "during the apply"} {
			t.Run(name+", "+moment, func(t *testing.T) {
				t.Parallel()
				p := newProject(t, pair("", "zone = stack.net.id\n"+reader))
				p.write("t/a.txt", "# planned")
				saved := p.save(toApply)
				edit := func() { p.write("t/a.txt", "# changed") }
				switch moment {
				case "never":
					p.expect(p.applySaved(saved, flow.AllowAll), "net=applied db=applied", "create db, create net")
					return
				case "before the apply":
					edit()
				default:
					p.duringApplyOf("net", edit)
				}
				progress := p.applySaved(saved, flow.AllowAll)
				p.expect(progress, "net=applied db=held", "create net")
				p.expectError(progress, "db", "the plan is stale")
			})
		}
	}
}

// A for_each or a var that reads many files is not watched during the apply, so it must keep its planned value.
func TestAnEditToOneOfManyFilesIsHeldOrHasNoEffect(t *testing.T) {
	const all = `{ for f in fileset("t", "*") : f => file("t/${f}") }`
	for _, c := range []struct {
		name, vars, settings string
		files                int
		isHeld               bool
	}{
		{"a var", all, `size = var.all["0"]`, 40, false},
		{"a var beside an id", all, `size = stack.net.id == "" ? "" : var.all["0"]`, 40, false},
		{"a for_each", `{}`, "for_each = { k = " + all + " }\nsize = each.value[\"0\"]", 40, false},
		{"a var with few files", all, `size = var.all["0"]`, 3, true},
		{"a var that each stack works out", `merge(` + all + `, { n = self.name })`, `size = var.all["0"]`, 40, true},
		{"a file that is also read by itself", all, `size = "${var.all["1"]}${file("t/0")}"`, 40, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "vars {\nall = "+c.vars+"\n}\n"+pair("", "zone = stack.net.id\n"+c.settings))
			for i := range c.files {
				p.write(fmt.Sprint("t/", i), "planned")
			}
			saved := p.save(toApply)
			db := saved.Entries[1].Address.String()
			p.duringApplyOf("net", func() { p.write("t/0", "changed") })
			progress := p.applySaved(saved, flow.AllowAll)
			if c.isHeld {
				p.expect(progress, "net=applied db=held", "create net")
				return
			}
			p.expect(progress, "net=applied "+db+"=applied", "create "+db+", create net")
			outputs, err := p.Ledger.Outputs(t.Context(), db)
			p.check(err)
			if size := outputs.GetAttr("size").AsString(); size != "planned" {
				t.Errorf("the stack was applied with the size %q", size)
			}
		})
	}
}

func TestAnEditToOneOfManyFilesBeforeTheApplyHoldsItsReader(t *testing.T) {
	const vars = "vars {\nall = { for f in fileset(\"t\", \"*\") : f => file(\"t/${f}\") }\n}\n"
	for _, size := range []string{`var.all["0"]`, `stack.net.id == "" ? "" : var.all["0"]`} {
		p := newProject(t, vars+pair("", "zone = stack.net.id\nsize = "+size))
		for i := range 40 {
			p.write(fmt.Sprint("t/", i), "planned")
		}
		saved := p.save(toApply)
		p.write("t/0", "changed")
		p.expect(p.applySaved(saved, flow.AllowAll), "net=applied db=held", "create net")
	}
}

func TestAFileThatIsAddedOrRemovedDuringTheApplyHoldsItsReader(t *testing.T) {
	for _, name := range []string{"watch", "template"} {
		for _, change := range []func(project){
			func(p project) { p.write("t/c.txt", "new") },
			func(p project) { p.check(os.Remove(filepath.Join(p.Root, "t/b.txt"))) },
		} {
			p := newProject(t, pair("", "zone = stack.net.id\n"+readers[name]))
			p.write("t/a.txt", "a")
			p.write("t/b.txt", "b")
			saved := p.save(toApply)
			p.duringApplyOf("net", func() { change(p) })
			p.expect(p.applySaved(saved, flow.AllowAll), "net=applied db=held", "create net")
		}
	}
}

func TestAVariableThatChangesAfterThePlanHoldsItsReader(t *testing.T) {
	for _, reader := range []string{
		`size = "${env("STAGE_thing")}-${stack.net.id}"`,
		`size = stack.net.id == "" ? "" : env("STAGE_thing", "none")`,
		`size = env("STAGE_${stack.net.name}")`,
		`size = templatefile("stage.tpl", { id = stack.net.id })`,
		hook("after_apply", `["echo", "${env("STAGE_thing")}-${self.outputs.id}"]`),
	} {
		for stage, statuses := range map[string]string{"staging": "db=applied", "production": "db=held"} {
			p := newProject(t, pair("", "zone = stack.net.id\n"+reader))
			p.write("stage.tpl", `${env("STAGE_thing")}-${id}`)
			p.Variables["STAGE_thing"] = "staging"
			saved := p.save(toApply)
			p.Variables["STAGE_thing"], p.Variables["UNRELATED"] = stage, "x"
			progress := p.applySaved(saved, flow.AllowAll)
			if got := "db=" + string(resultOf(progress, "db").Status); got != statuses {
				t.Errorf("with %s, %s gives %+v", stage, reader, progress.Turns)
			}
			if stage == "production" {
				p.expectError(progress, "db", "the environment variable STAGE_thing changed")
			}
		}
	}
}

func TestWhatTheRunItselfWritesIsNoEdit(t *testing.T) {
	for _, test := range []struct{ name, net, ignored string }{
		{name: "a command names the file", net: hook("after_apply", `["sh", "-c", "echo built > t/a.txt"]`)},
		{name: "a script names the file", net: hook("after_apply", `["./build.sh"]`)},
		{name: "git ignores the file", net: hook("after_apply", `["sh", "-c", "cd t; echo built > $(ls)"]`), ignored: "t/"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, pair(test.net, "zone = stack.net.id\n"+readers["file"]))
			p.write("t/a.txt", "old")
			p.write("build.sh", "#!/bin/sh\necho built > t/a.txt\n")
			p.write(".gitignore", ".corbel\n"+test.ignored)
			p.commit()
			p.expect(p.applySaved(p.save(toApply), flow.AllowSafe), "net=applied db=applied", "create db, create net")
		})
	}
}

func TestAnEditToIgnoredSettingsIsNotTakenForABuild(t *testing.T) {
	for _, name := range []string{"t/my.auto.tfvars", "t/.env"} {
		p := newProject(t, pair("", "zone = stack.net.id\n"+readers["watch"]))
		p.write(name, "planned")
		p.write(".gitignore", ".corbel\n"+name)
		p.commit()
		saved := p.save(toApply)
		p.duringApplyOf("net", func() { p.write(name, "changed") })
		p.expect(p.applySaved(saved, flow.AllowAll), "net=applied db=held", "create net")
	}
}

func TestAnEditDuringALaterQuestionHoldsTheStack(t *testing.T) {
	p := newProject(t, pair("", "zone = stack.net.id\n"+readers["watch"]))
	p.write("t/a.txt", "planned")
	progress, _ := p.review(flow.AllowNone, func(about string) bool {
		if about == "db" {
			p.write("t/a.txt", "changed")
		}
		return true
	})
	p.expect(progress, "net=applied db=held", "create net")
	p.expectError(progress, "db", "the file t/a.txt changed")
	p.expectLeftovers(0)
}

func TestWithNoReviewOnlyAnotherCommitHoldsAStack(t *testing.T) {
	for _, switches := range []bool{false, true} {
		p := newProject(t, pair("", "zone = stack.net.id\n"+readers["file"]))
		p.write(".gitignore", ".corbel")
		for _, text := range []string{"first", "second"} {
			p.write("t/a.txt", text)
			p.commit()
		}
		p.duringApplyOf("net", func() {
			if switches {
				p.git("checkout", "-q", "HEAD~1")
			} else {
				p.write("t/a.txt", "edited")
			}
		})
		progress := p.once(flow.ApplyUnseen, toApply)
		if switches {
			p.expect(progress, "net=applied db=held", "create net")
			p.expectError(progress, "db", "git checked out another commit")
		} else {
			p.expect(progress, "net=applied db=applied", "create db, create net")
		}
	}
}

func TestACommitOfWhatTheRunWroteHoldsNothing(t *testing.T) {
	for _, reviewed := range []bool{false, true} {
		const bump = `["sh", "-c", "echo 2 > t/a.txt && git -c user.name=t -c user.email=t@t.test commit -qam up"]`
		p := newProject(t, pair(hook("after_apply", bump), "zone = stack.net.id\n"+readers["file"]))
		p.write("t/a.txt", "1")
		p.write(".gitignore", ".corbel")
		p.commit()
		if reviewed {
			p.expect(p.applySaved(p.save(toApply), flow.AllowSafe), "net=applied db=applied", "create db, create net")
		} else {
			p.expect(p.once(flow.ApplyUnseen, toApply), "net=applied db=applied", "create db, create net")
		}
	}
}

func TestAPlanOfTheFirstReleaseStillApplies(t *testing.T) {
	p := newProject(t, pair("", "zone = stack.net.id\n"+readers["template"]+"\n"+readers["a hook's file"]))
	p.write("t/a.txt", "# ${id}")
	saved := p.save(toApply)
	for i := range saved.Entries {
		saved.Entries[i].Reads, saved.Entries[i].Digest.Reads = nil, ""
	}
	p.expect(p.applySaved(saved, flow.AllowSafe), "net=applied db=applied", "create db, create net")
}

func TestAFileThatFindupFindsLaterHoldsAStackOnlyIfItIsNew(t *testing.T) {
	for _, history := range []string{"planned", "planned by an earlier release", "new"} {
		p := newProject(t, pair("", `zone = findup("t/a/${stack.net.id}", "marker")`))
		p.write("t/marker", "")
		saved := p.save(toApply)
		want, calls := "net=applied db=applied", "create db, create net"
		switch history {
		case "planned by an earlier release":
			reads := saved.Entries[1].Reads
			reads.HasSoughtFiles, reads.PossibleFiles = false, nil
		case "new":
			p.write("t/a/marker", "")
			want, calls = "net=applied db=held", "create net"
		}
		p.expect(p.applySaved(saved, flow.AllowAll), want, calls)
	}
}

func TestChangedPlansAStackWhoseHookScriptWasEdited(t *testing.T) {
	p := newProject(t, pair("", readers["a hook's file"]))
	p.write("t/a.txt", "# one")
	p.mustApply()
	p.expect(p.once(flow.Plan, ifChanged), "db=skipped net=skipped", "")
	p.write("t/a.txt", "# two")
	p.expect(p.once(flow.Plan, ifChanged), "db=unchanged net=skipped", "")
}
