package server_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/server/api"
	. "github.com/corbel-iac/corbel/internal/server/servertest"
	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/testenv/pgtest"
)

const plainModule = `terraform {
  backend "s3" { bucket = "never-used" }
}
variable "vms" { type = set(string) }
variable "big" { type = number }
variable "zone" { type = string }
variable "password" { type = string }
module "names" { source = "../shared" }
resource "terraform_data" "vm" {
  for_each = var.vms
  input    = "${module.names.prefix}-${each.key}"
}
output "ids" { value = [for vm in terraform_data.vm : vm.id] }
output "echo" { value = { big = var.big, zone = var.zone } }
output "url" { value = "https://root:${var.password}@db" }
`

func TestPlainTerraform(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	site := New(t, corbel)
	server := site.Server()
	c := site.Admin(server)
	repo := site.Repo("plain", map[string]string{"infra/main.tf": plainModule, "infra/eu.tfvars": `zone = "eu $${x}"`, "shared/main.tf": `output "prefix" { value = "vm" }`})
	const password, token = "hunter2-hunter2", "env-token-0123"
	c.Deploy("shop", api.Settings{
		GitURL: "file://" + repo.Dir, Path: "infra", VarFiles: []string{"eu.tfvars"}, Env: map[string]string{"TOKEN": token},
		Vars: Values(t, `{"vms": ["a", "b"], "big": 12345678901234567890123}`), SecretVars: Values(t, `{"password": %q}`, password),
	})
	run := c.Await(c.Begin("shop", apply), api.AwaitingApproval)
	applied := repo.Git("rev-parse", "HEAD")
	// What was approved is what runs, wherever the branch goes meanwhile.
	repo.Commit(map[string]string{"infra/main.tf": "not Terraform"})
	if plans := List[event.Plan](c, "/runs/"+run.ID+"/plans"); run.Commit != applied || len(plans) != 1 || len(plans[0].Changes[0].Attributes) == 0 {
		t.Errorf("the run is of %s, with the plans %+v", run.Commit, plans)
	}
	c.As(site.Token(api.Operator, "shop")).Approve(run)
	c.Expect(c.Await(run.ID, api.Succeeded), "main=applied")

	viewer := c.As(site.Token(api.Viewer, ""))
	contains(t, "the outputs", outputs(viewer, "shop", ""), `main.echo={"big":12345678901234567890123,"zone":"eu ${x}"}`, `main.url="(sensitive)"`)
	viewer.Refused(http.StatusForbidden, "operator", http.MethodGet, "/deployments/shop/outputs?show_sensitive=true", nil)
	contains(t, "the revealed output", outputs(c, "shop", "?show_sensitive=true&output=url"), password)
	shown := logOf(c.Events(run.ID)) + server.Log()
	for _, path := range []string{"/deployments", "/deployments/shop/stacks/main", "/runs/" + run.ID + "/plans", "/audit"} {
		shown += string(Get[json.RawMessage](c, path))
	}
	stored, err := filepath.Glob(filepath.Join(site.Data(), "server.db*"))
	for _, path := range stored {
		shown += filesOf(t, path)
	}
	Check(t, err)
	lacks(t, "what the server shows and stores", shown, password, token)
	var acts []string
	for _, entry := range List[api.AuditEntry](c, "/audit?deployment=shop") {
		acts = append(acts, strings.Fields(entry.Actor)[0]+":"+entry.Action)
	}
	acts = slices.DeleteFunc(acts, func(act string) bool { return strings.HasSuffix(act, "token.create") })
	if strings.Join(acts, " ") != "admin:outputs.reveal operator:run.approve admin:run.create admin:deployment.create" {
		t.Errorf("the audit log has %v", acts)
	}

	// A failed deploy destroys nothing, and does not move what a destroy will use.
	c.Expect(c.Finish("shop", apply, api.Failed), "main=failed")
	if d := Get[api.Deployment](c, "/deployments/shop"); d.AppliedCommit != applied || d.Health != api.Failing || len(resources(c, "shop")) != 2 {
		t.Errorf("after a failure the deployment is %+v", d)
	}
	repo.Commit(map[string]string{"infra/main.tf": strings.Replace(plainModule, "output \"ids\"", "resource \"terraform_data\" \"new\" {}\noutput \"ids\"", 1)})
	c.Refused(http.StatusUnprocessableEntity, "not in the stack's state", http.MethodPost, "/deployments/shop/runs", api.RunRequest{Action: api.Apply, Targets: []string{"terraform_data.new"}})
	vm := []string{`terraform_data.vm["b"]`}
	if changes := c.Finish("shop", api.RunRequest{Action: api.Apply, Targets: vm, Replace: vm}, api.Succeeded).Stacks[0].Changes; len(changes) != 1 || changes[0].Action != "replace" {
		t.Errorf("redeploying one machine did %+v", changes)
	}
	applied = repo.Git("rev-parse", "HEAD")
	repo.Commit(map[string]string{"infra/main.tf": ""})
	c.Do(http.MethodPatch, "/deployments/shop", api.DeploymentPatch{Vars: Values(t, `{"vms": null}`)}, nil)
	run = c.Finish("shop", destroy, api.Succeeded)
	if run.Commit != applied || len(run.Stacks[0].Changes) != 2 || len(resources(c, "shop")) > 0 {
		t.Errorf("the destroy was %+v", run)
	}
	c.Do(http.MethodDelete, "/deployments/shop", nil, nil)
	if _, err := os.Stat(filepath.Join(site.Data(), "deployments", "shop")); err == nil {
		t.Error("the deleted deployment's folder stays")
	}
}

func TestMovingStateBetweenDeployments(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	site := New(t, corbel)
	c, repo := site.Admin(site.Server()), site.Repo("plain", map[string]string{"main.tf": `resource "terraform_data" "vm" {}`})
	for _, name := range []string{"old", "new"} {
		c.Deploy(name, api.Settings{GitURL: repo.Dir})
	}
	c.Finish("old", apply, api.Succeeded)
	c.Expect(c.Finish("new", plan, api.Succeeded), "main=changes")
	c.Refused(http.StatusConflict, "state", http.MethodPut, "/deployments/new/stacks/main/state", map[string]string{"not": "a state"})
	c.Do(http.MethodPut, "/deployments/new/stacks/main/state", List[api.State](c, "/deployments/old/state")[0].State, nil)
	c.Expect(c.Finish("new", apply, api.Succeeded), "main=unchanged")
	if got := resources(c, "new"); len(got) != 1 {
		t.Errorf("the resources are %v", got)
	}
	c.Refused(http.StatusConflict, "no state to repair", http.MethodPost, "/deployments/new/stacks/main/repair", nil)
	c.Do(http.MethodDelete, "/deployments/old/stacks/main", nil, nil)
	c.Do(http.MethodDelete, "/deployments/old", nil, nil)
	contains(t, "what the deleted deployment left", filesOf(t, filepath.Join(site.Data(), "deployments", "old", "state")), "terraform_data")
}

func TestTwoDeploymentsNeverShareAPlace(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	site, database := New(t, corbel), pgtest.Start(t)
	c, repo := site.Admin(site.Server()), site.Repo("plain", map[string]string{"main.tf": `resource "terraform_data" "vm" {}`})
	own := &api.Backend{Type: "pg", Config: Values(t, `{"conn_str": %q}`, database)}
	fixed := &api.Backend{Type: "pg", Config: Values(t, `{"conn_str": %q, "schema_name": "fixed"}`, database)}
	for name, backend := range map[string]*api.Backend{"a": own, "b": fixed, "c": fixed} {
		c.Deploy(name, api.Settings{GitURL: repo.Dir, Backend: backend})
	}
	c.Expect(c.Finish("a", apply, api.Succeeded), "main=applied")
	c.Expect(c.Finish("b", apply, api.Succeeded), "main=applied")
	contains(t, "the error", c.Finish("c", apply, api.Failed).Stacks[0].Error, "another deployment lives at")
	if n := pgtest.Count(t, database, `SELECT count(*) FROM pg_tables WHERE tablename = 'states'`); n != 2 {
		t.Errorf("the backend has %d states", n)
	}
	lacks(t, "the deployment", string(Get[json.RawMessage](c, "/deployments/a")), pgtest.Password)
}

func TestDriftOrphansAndTimeout(t *testing.T) {
	t.Parallel()
	site, g := New(t, corbel), newGates(t)
	const checked = `project "p" {}
vars {
  file  = ""
  count = 0
}
stack "exec" "file" {
  apply = ["sh", "-c", "echo ${var.count + 1} > $FILE"]
  check = ["sh", "-c", "test -e $FILE"]
  env   = { FILE = var.file }
}
`
	file := filepath.Join(t.TempDir(), "made")
	repo := site.Repo("p", map[string]string{
		"corbel.hcl": checked, "gate.sh": gateScript, "values.json": `{"count": "6", "file": "overridden"}`,
		"old.corbel.hcl": "stack \"exec\" \"old\" {\n apply = [\"true\"]\n destroy = [\"sh\", \"gate.sh\", \"old\"]\n}\n",
	})
	c := site.Admin(site.Server())
	c.Deploy("p", api.Settings{GitURL: repo.Dir, Env: g.env(), VarFiles: []string{"values.json"}, Vars: Values(t, `{"file": %q}`, file)})
	c.Finish("p", apply, api.Succeeded)
	if text := filesOf(t, file); text != "7\n" {
		t.Errorf("the command wrote %q", text)
	}
	Check(t, os.Remove(file))
	c.Do(http.MethodPatch, "/deployments/p", api.DeploymentPatch{DriftSchedule: new("1s")}, nil)
	testenv.Eventually(t, "the scheduled check", func() bool { return Get[api.Deployment](c, "/deployments/p").Health == api.Drifted })
	c.Do(http.MethodPatch, "/deployments/p", api.DeploymentPatch{DriftSchedule: new("")}, nil)
	c.Await(List[api.RunBrief](c, "/deployments/p/runs")[0].ID, api.Succeeded)

	repo.Commit(map[string]string{"old.corbel.hcl": "", "gate.sh": ""})
	run := c.Finish("p", apply, api.Succeeded)
	if d := Get[api.Deployment](c, "/deployments/p"); d.Health != api.Healthy || !slices.Equal(d.Orphans, []string{"old"}) || !slices.Equal(run.Orphans, d.Orphans) {
		t.Errorf("the deployment is %+v after %+v", d, run)
	}
	run = c.Finish("p", api.RunRequest{Action: api.Destroy, Orphans: true}, api.Succeeded)
	if len(run.Orphans) > 0 {
		t.Errorf("the orphans are still %v", run.Orphans)
	}
	g.expect("old=1")
	if past := List[api.PastTurn](c, "/deployments/p/stacks/old/runs"); past[0].Result.Status != "destroyed" || past[len(past)-1].Result.Status != "applied" {
		t.Errorf("the stack's history is %+v", past)
	}

	g.hold("first")
	c.Deploy("slow", api.Settings{GitURL: site.Repo("slow", commands).Dir, Env: g.env(), Timeout: "300ms"})
	contains(t, "the error", c.Finish("slow", apply, api.Failed).Stacks[0].Error, "timed out after 300ms")
}

func TestRestartOnSQLite(t *testing.T) {
	t.Parallel()
	site, g := New(t, corbel), newGates(t)
	server, repo := site.Server(), site.Repo("commands", commands)
	c := site.Admin(server)
	for _, name := range []string{"asking", "applying"} {
		c.Deploy(name, api.Settings{GitURL: repo.Dir, Env: g.env()})
	}
	repo = site.Repo("planning", map[string]string{"gate.sh": gateScript, "corbel.hcl": `project "p" {}
stack "exec" "only" {
  apply = ["true"]
  hook "slow" {
    on      = ["before_plan"]
    command = ["sh", "gate.sh", "hook"]
  }
}`})
	c.Deploy("planning", api.Settings{GitURL: repo.Dir, Env: g.env()})
	asking := c.Await(c.Begin("asking", apply), api.AwaitingApproval)
	g.hold("first")
	g.hold("hook")
	applying, planning := c.Begin("applying", unasked), c.Begin("planning", plan)
	queued := c.Begin("applying", api.RunRequest{Action: api.Apply, AutoApprove: true, RetryUnknown: true})
	g.await("first.started")
	g.await("hook.started")
	out, _ := site.Command("server", "--data", site.Data(), "--listen", "127.0.0.1:0").CombinedOutput()
	contains(t, "a second server's refusal", string(out), "another server")

	server.Kill()
	g.release("first")
	g.release("hook")
	c = site.Admin(site.Server())
	c.Expect(c.Await(applying, api.Failed), "first=unknown second=blocked")
	c.Expect(c.Await(queued, api.Succeeded), "first=applied second=applied")
	c.Expect(c.Await(planning, api.Succeeded), "only=changes")
	c.Approve(asking)
	c.Expect(c.Await(asking.ID, api.Succeeded), "first=applied second=applied")
}

func TestPlansWaitForAnApply(t *testing.T) {
	t.Parallel()
	site, g := New(t, corbel), newGates(t)
	c := site.Admin(site.Server())
	c.Deploy("a", api.Settings{GitURL: site.Repo("commands", commands).Dir, Env: g.env()})
	g.hold("first")
	applying := c.Begin("a", unasked)
	g.await("first.started")
	if d := Get[api.Deployment](c, "/deployments/a"); d.Health == api.Failing {
		t.Error("an apply that is under way counts as a failure")
	}
	planning := c.Begin("a", api.RunRequest{Action: api.Plan, Select: []string{"first"}})
	readStream(c, planning, 0, "Waiting for the run "+applying+", which is at work on this stack.")
	g.release("first")
	c.Expect(c.Await(planning, api.Succeeded), "first=unchanged")
	c.Await(applying, api.Succeeded)
}

func TestSlowClientDelaysNobody(t *testing.T) {
	t.Parallel()
	site, g := New(t, corbel), newGates(t)
	c := site.Admin(site.Server())
	// It is more than the sockets' buffers and the followers' shared memory hold.
	const lines = 14_000
	c.Deploy("a", api.Settings{Env: g.env(), GitURL: site.Repo("loud", map[string]string{"gate.sh": gateScript, "corbel.hcl": `project "p" {}
stack "exec" "loud" { apply = ["sh", "-c", "sh gate.sh loud; seq -f %01000.0f 14000"] }`}).Dir})
	g.hold("loud")
	id := c.Begin("a", unasked)
	stalled, resume, read := make(chan struct{}), make(chan struct{}), make(chan int64)
	go func() {
		var last int64
		err := c.Follow(t.Context(), id, SinkFunc(func(e event.Event) {
			last++
			if e.Seq != last {
				t.Errorf("the slow client's event %d has the seq %d", last, e.Seq)
			} else if e.Line == "loud has started" {
				close(stalled)
				<-resume
			}
		}))
		if err != nil {
			t.Error(err)
		}
		read <- last
	}()
	<-stalled
	g.release("loud")
	events := c.Events(id)
	close(resume)
	if slow := <-read; len(events) < lines || slow != int64(len(events)) {
		t.Errorf("the clients got %d and %d events", len(events), slow)
	}
}
