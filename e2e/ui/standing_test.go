package ui_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/servertest"
	"github.com/corbel-iac/corbel/internal/server/web/webtest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// The command of the stack "file" writes its size to $PLACE, and its check looks for that file.
const (
	sizedProject = `project "p" {}
vars { size = "small" }
stack "terraform" "machines" {
  source = "machines"
  inputs = { size = var.size }
}
stack "exec" "file" {
  apply   = ["sh", "-c", "echo ${var.size} > $PLACE"]
  check   = ["sh", "-c", "[ ! -e $PLACE.broken ] || kill -9 $$; test -e $PLACE"]
  destroy = ["echo", "removing the ${var.size} file"]
}
`
	spareStack = `stack "exec" "spare" { apply = ["true"] }
`
	machines = `variable "size" { type = string }
resource "terraform_data" "vm" {
  count = 2
  input = var.size
}
`
)

func TestHowADeploymentStands(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	site := servertest.New(t, corbel)
	server, p := site.Server(), webtest.Open(t)
	admin, place := site.Admin(server), filepath.Join(t.TempDir(), "file")
	repo := site.Repo("r", map[string]string{"corbel.hcl": sizedProject + spareStack, "machines/main.tf": machines})
	first := repo.Git("rev-parse", "HEAD")
	admin.Deploy("a", api.Settings{GitURL: repo.Dir, Env: map[string]string{"PLACE": place}})
	admin.Finish("a", apply, api.Succeeded)
	drift := api.RunRequest{Action: api.Drift, Select: []string{"file"}}
	page := func(path string) { p.Visit(server.URL + path) }
	expect := func(want string) {
		t.Helper()
		d := servertest.Get[api.Deployment](admin, "/deployments/a")
		got := fmt.Sprintf("%s drift=%v orphans=%v first=%t partial=%t ahead=%t",
			d.Health, d.Drift, d.Orphans, d.AppliedCommit == first, d.Partial, d.Ahead)
		if got != want {
			t.Errorf("the deployment is %s, want %s", got, want)
		}
	}
	p.SignIn(server.URL, admin.Token)
	p.See(".rows tr", "Not checked")

	admin.Finish("a", api.RunRequest{Action: api.Apply, Select: []string{"flie"}}, api.Failed)
	admin.Finish("a", api.RunRequest{Action: api.Drift, Select: []string{"flie"}}, api.Failed)
	expect("healthy drift=[] orphans=[] first=true partial=false ahead=false")

	// A check of one stack says nothing of the others.
	admin.Finish("a", drift, api.Succeeded)
	page("/")
	p.See(".rows tr", "2 never checked")
	p.Click(".rows a", "2 never checked")
	p.See(".rows tr", "machines", "spare")
	p.Lacks(".rows tr", "file")
	admin.Finish("a", api.RunRequest{Action: api.Drift, Select: []string{"machines", "spare"}}, api.Succeeded)
	page("/")
	p.See(".rows tr", "None None")

	check(t, os.WriteFile(place+".broken", nil, 0o644))
	admin.Finish("a", drift, api.Failed)
	page("/")
	p.See(".rows tr", "Drift check failed", "Check failed for 1")
	p.Click(".rows a", "Check failed")
	p.See(".notice", "These may have drifted: file")
	p.See(".rows tr", "file Drift check failed")
	p.Lacks(".rows tr", "spare")

	// A check learns what the branch has removed, with no plan.
	check(t, os.Remove(place+".broken"))
	check(t, os.Remove(place))
	second := repo.Commit(map[string]string{"corbel.hcl": sizedProject})
	admin.Finish("a", drift, api.Succeeded)
	expect("drifted drift=[file] orphans=[spare] first=true partial=false ahead=true")
	page("/deployments/a")
	p.See(".notice", "The branch is ahead of what was applied. It is at "+second[:8], "no longer on the branch: spare")

	// A redeploy says nothing of the other machine, nor of the other stack.
	admin.Do(http.MethodPatch, "/deployments/a", api.DeploymentPatch{Vars: servertest.Values(t, `{"size": "large"}`)}, nil)
	vm := []string{"terraform_data.vm[0]"}
	admin.Finish("a", api.RunRequest{Action: api.Apply, Select: []string{"machines"}, Targets: vm, Replace: vm}, api.Succeeded)
	if found := admin.Finish("a", drift, api.Succeeded); found.Drifted != 1 {
		t.Errorf("after a redeploy elsewhere, the check found %+v", found.Stacks)
	}
	expect("drifted drift=[file] orphans=[spare] first=true partial=true ahead=true")
	page("/deployments/a/stacks/machines")
	p.See(".title", "Applied in part")
	p.See(".notice", "That covered only terraform_data.vm[0]")
	p.See(".pairs > div", `inputs.size "small"`, "Commit "+first)

	// An open question stays in sight, whatever runs after it.
	admin.Finish("a", api.RunRequest{Action: api.Plan, Destroy: true, Select: []string{"file"}}, api.Succeeded)
	page("/deployments/a/runs")
	p.See(".rows tr", "Plan to destroy", "Drift found", "Apply partial")
	asking := admin.Await(admin.Begin("a", api.RunRequest{Action: api.Destroy, Select: []string{"file"}}), api.AwaitingApproval)
	admin.Finish("a", drift, api.Succeeded)
	page("/")
	p.See(".rows tr", "Awaiting approval")
	p.Click(".rows a", "Awaiting approval")

	// The command of a destroy is listed with what is lost, and is that of the stack's own last apply.
	p.See(".approval", "Orphans are not destroyed: spare")
	p.See(".destructive", "Will be destroyed")
	p.Click(".approval button", "Approve")
	p.See("dialog", "Destroy 1 stack?")
	p.See(".doomed li", "file by its command destroy")
	p.Click("dialog button", "Approve")
	p.See(".title", "Destroy Succeeded")
	if !slices.ContainsFunc(admin.Events(asking.ID), func(e event.Event) bool { return e.Line == "removing the small file" }) {
		t.Error("the stack was not destroyed as it was applied")
	}

	admin.Finish("a", apply, api.Succeeded)
	expect("healthy drift=[] orphans=[spare] first=false partial=false ahead=false")
	page("/deployments/a/stacks/spare")
	p.Allow("status of 404") // the page may read the stack once more, just as it is forgotten
	p.Click("button", "Forget")
	p.Click("dialog button", "Forget it")
	p.See(".node", "machines Applied")
	expect("healthy drift=[] orphans=[] first=false partial=false ahead=false")

	// What was applied is still checked when the repository is gone.
	check(t, os.RemoveAll(repo.Dir))
	admin.Finish("a", drift, api.Succeeded)
	if d := servertest.Get[api.Deployment](admin, "/deployments/a"); !strings.Contains(d.Error, "cannot read") || d.Stacks != 2 {
		t.Errorf("with no repository the deployment is %+v", d)
	}
}

var failing = map[string]string{
	"corbel.hcl": `project "p" {}
stack "terraform" "chain" { source = "chain" }
stack "exec" "after" {
  apply      = ["true"]
  depends_on = [stack.chain]
}
stack "exec" "chatty" { apply = ["sh", "-c", "seq 12 >&2; echo 'the disk is full' >&2; exit 3"] }
stack "exec" "lost" { apply = ["sh", "-c", "kill -9 $$"] }
stack "terraform" "faulty" { source = "faulty" }
`,
	"faulty/main.tf": `output "x" { value = var.missing }`,
	"chain/main.tf": `resource "terraform_data" "first" {}
resource "terraform_data" "second" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" { command = "exit 1" }
}
resource "terraform_data" "third" { depends_on = [terraform_data.second] }
`,
}

func TestWhatAFailedApplyDid(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	site := servertest.New(t, corbel)
	server, p := site.Server(), webtest.Open(t)
	admin := site.Admin(server)
	admin.Deploy("a", api.Settings{GitURL: site.Repo("r", failing).Dir})
	id := admin.Begin("a", apply)
	p.SignIn(server.URL+"/runs/"+id, admin.Token)
	p.See(".approval", "Left out: faulty (failed)")
	p.Click(".approval button", "Approve")
	p.See(".title", "Apply Failed")
	p.See(".change-head", "terraform_data.first Done", "terraform_data.second Failed", "terraform_data.third Not reached")
	p.See(".stack h3", "1 done 1 failed 1 not reached", "after exec blocked by chain")
	p.See(".stack", "It had no turn, because these did not succeed: chain")

	site.Env = append(site.Env, "CORBEL_TOKEN="+admin.Token)
	log := site.Corbel("logs", "--server", server.URL, "--deployment", "a", "--run", id)
	const told = "done: create terraform_data.first\n  failed: create terraform_data.second\n  not reached: create terraform_data.third\n"
	if !strings.Contains(log, told) {
		t.Errorf("the command line prints\n%s", log)
	}

	p.Click(".crumbs a", "Deployments")
	p.Click(".rows th a", "a")
	p.See(".node-remark", "the disk is full (sh exited with status 3)")
	p.See(".node", "lost Outcome unknown")
	p.Lacks(".node", "applied just now")
	p.Visit(server.URL + "/deployments/a/stacks?q=applied")
	p.See(".state", "No stack matches")
	p.Fill("[type=search]", "not applied")
	p.See(".rows tr", "after Not applied")

	// What a message advises is a button, and repeating a run approves nothing.
	held := admin.Finish("a", api.RunRequest{Action: api.Apply, Select: []string{"lost"}}, api.Failed)
	p.Visit(server.URL + "/runs/" + held.ID)
	p.See(".heading button", "Run again")
	p.Click(".stack button", "Run again with --retry-unknown")
	p.See(".approval", "1 to run")
}
