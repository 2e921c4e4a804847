package server_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/server/api"
	. "github.com/corbel-iac/corbel/internal/server/servertest"
	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/testenv/pgtest"
)

// cluster is PostgreSQL, two servers and three workers.
type cluster struct {
	*Site
	servers, workers []*Process
	chain, commands  *Repo
}

// A loaded machine must not lose a worker by accident, nor a test wait long for it.
var workerFlags = []string{"--worker-timeout", "6s", "--parallel", "2"}

func newCluster(t *testing.T) *cluster {
	testenv.Tool(t, "tofu")
	c := &cluster{Site: OnPostgres(t, corbel, "-F")}
	for range 2 {
		c.servers = append(c.servers, c.Server("--no-worker"))
	}
	for range 3 {
		c.workers = append(c.workers, c.Worker(workerFlags...))
	}
	c.chain, c.commands = c.Repo("chain", chain), c.Repo("commands", commands)
	return c
}

// deploy adds a deployment named after the subtest.
func (c *cluster) deploy(t *testing.T, repo *Repo) (Client, string, gates) {
	client, g := c.Admin(c.servers[0]).In(t), newGates(t)
	name := strings.ToLower(t.Name()[strings.LastIndexByte(t.Name(), '/')+1:])
	client.Deploy(name, api.Settings{GitURL: repo.Dir, Env: g.env()})
	return client, name, g
}

// workerOf returns the index of the worker that has a run's stack.
func (c *cluster) workerOf(client Client, run, stack string) int {
	client.T.Helper()
	for _, w := range List[api.Worker](client, "/workers") {
		if slices.Contains(w.Jobs, api.Job{Run: run, Stack: stack}) {
			return slices.IndexFunc(c.workers, func(p *Process) bool { return p.Process.Pid == w.PID })
		}
	}
	client.T.Fatalf("no worker has %s", stack)
	return 0
}

func resources(c Client, name string) (addresses []string) {
	c.T.Helper()
	for _, r := range List[api.Resource](c, "/deployments/"+name+"/resources") {
		addresses = append(addresses, r.Address)
	}
	return addresses
}

func TestLostWorkers(t *testing.T) {
	t.Parallel()
	c := newCluster(t)

	t.Run("killed_in_a_command", func(t *testing.T) {
		client, name, g := c.deploy(t, c.commands)
		g.hold("first")
		id := client.Begin(name, unasked)
		g.await("first.started")
		i := c.workerOf(client, id, "first")
		c.workers[i].Kill()
		c.workers[i] = c.Worker(workerFlags...)
		client.Expect(client.Await(id, api.Failed), "first=unknown second=blocked")
		g.release("first")
		client.Expect(client.Finish(name, apply, api.Failed), "first=held second=blocked")
		g.expect("first=1 second=0")
		client.Expect(client.Finish(name, api.RunRequest{Action: api.Apply, RetryUnknown: true}, api.Succeeded), "first=applied second=applied")
		g.expect("first=2 second=1")
	})

	t.Run("killed_in_opentofu", func(t *testing.T) {
		client, name, g := c.deploy(t, c.chain)
		g.hold("network")
		id := client.Begin(name, unasked)
		g.await("network.started")
		i := c.workerOf(client, id, "network")
		c.workers[i].Kill()
		c.workers[i] = c.Worker(workerFlags...)
		client.Expect(client.Await(id, api.Failed), "network=unknown first=blocked second=blocked")
		g.expect("network=1 first=0")
		if health := Get[api.Deployment](client, "/deployments/"+name).Health; health != api.Failing {
			t.Errorf("the deployment is %s", health)
		}
		// The tool was stopped cleanly, so its state has what it had made.
		g.release("network")
		run := client.Finish(name, apply, api.Succeeded)
		if changes := run.Stacks[0].Changes; len(changes) != 1 || changes[0].Address != "terraform_data.network" {
			t.Errorf("the next apply did %+v", changes)
		}
	})

	t.Run("frozen", func(t *testing.T) {
		client, name, g := c.deploy(t, c.commands)
		g.hold("first")
		id := client.Begin(name, unasked)
		g.await("first.started")
		frozen := c.workers[c.workerOf(client, id, "first")]
		testenv.Eventually(t, "the first line", func() bool {
			return pgtest.Count(t, c.DatabaseURL(), `SELECT count(*) FROM corbel_turns WHERE state = 'running' AND batches >= 2`) > 0
		})
		frozen.Signal(syscall.SIGSTOP)
		g.release("first")
		g.await("first.ended")
		client.Expect(client.Await(id, api.Failed), "first=unknown second=blocked")
		before := len(client.Events(id))
		frozen.Signal(syscall.SIGCONT)
		testenv.Eventually(t, "the worker to give up, and start afresh", func() bool {
			return strings.Contains(frozen.Log(), "too late to count") && strings.Count(frozen.Log(), "worker started") == 2
		})
		client.Expect(client.Await(id, api.Failed), "first=unknown second=blocked")
		if stack := Get[api.Stack](client, "/deployments/"+name+"/stacks/first"); stack.Status != "unknown" || outputs(client, name, "") != "" {
			t.Errorf("the late result reached the ledger: %+v", stack)
		}
		if last := pgtest.Count(t, c.DatabaseURL(), `SELECT last_seq FROM corbel_server_runs WHERE id = '`+id+`'`); last != before {
			t.Errorf("the log grew from %d to %d events after its end", before, last)
		}
		g.expect("first=1 second=0")
	})

	t.Run("drained", func(t *testing.T) {
		client, name, g := c.deploy(t, c.commands)
		g.hold("first")
		id := client.Begin(name, unasked)
		g.await("first.started")
		draining := c.workers[c.workerOf(client, id, "first")]
		draining.Signal(syscall.SIGTERM)
		testenv.Eventually(t, "the drain", func() bool { return strings.Contains(draining.Log(), "draining") })
		g.release("first")
		run := client.Await(id, api.Succeeded)
		testenv.Eventually(t, "the worker's end", draining.Exited)
		if code := draining.ProcessState.ExitCode(); code != 0 || run.Stacks[0].Worker == run.Stacks[1].Worker || len(List[api.Worker](client, "/workers")) != 2 {
			t.Errorf("it exited with %d, after %+v", code, run.Stacks)
		}
		g.expect("first=1 second=1")
	})
}

func TestOutages(t *testing.T) {
	t.Parallel()
	c := newCluster(t)

	t.Run("server_killed", func(t *testing.T) {
		client, name, g := c.deploy(t, c.chain)
		g.hold("first")
		id := client.Begin(name, unasked)
		queued := client.Begin(name, unasked)
		seen := readStream(client, id, 0, "first has started")
		c.servers[0].Kill()
		other := c.Admin(c.servers[1]).In(t)
		if status := Get[api.Run](other, "/runs/"+queued).Status; status != api.Queued {
			t.Errorf("a second changing run is %s", status)
		}
		g.release("first")
		seen = append(seen, readStream(other, id, seen[len(seen)-1].Seq, "")...)
		if whole := other.Events(id); logOf(seen) != logOf(whole) {
			t.Errorf("the resumed stream is\n%s\nand the log\n%s", logOf(seen), logOf(whole))
		}
		other.Expect(other.Await(queued, api.Succeeded), "network=unchanged first=unchanged second=unchanged")
		g.expect("network=1 first=1 second=1")
		c.servers[0] = c.Server("--no-worker")
	})

	t.Run("database_restarted", func(t *testing.T) {
		client, name, g := c.deploy(t, c.chain)
		g.hold("first")
		id, followed := client.Begin(name, unasked), make(chan []event.Event)
		go func() { followed <- client.Events(id) }()
		g.await("first.started")
		c.Postgres.Stop()
		client.Refused(http.StatusServiceUnavailable, "database", http.MethodGet, "/runs/"+id, nil)
		g.release("first")
		g.await("first.ended")
		c.Postgres.Start()
		client.Expect(client.Await(id, api.Succeeded), "network=applied first=applied second=applied")
		if log := logOf(<-followed); strings.Count(log, "first is done") != 1 {
			t.Errorf("what was printed in the outage is not there once:\n%s", log)
		}
		g.expect("network=1 first=1 second=1")
	})

	t.Run("state_not_saved", func(t *testing.T) {
		client, name, g := c.deploy(t, c.chain)
		g.hold("network")
		id := client.Begin(name, unasked)
		g.await("network.started")
		worker := c.workerOf(client, id, "network")
		c.Postgres.Stop()
		g.release("network")
		testenv.Eventually(t, "the state that OpenTofu could not save", func() bool { return len(c.find("*/deployments/"+name+"/*/state/*/errored.tfstate")) > 0 })
		c.Postgres.Start()
		client.Expect(client.Await(id, api.Failed), "network=failed first=blocked second=blocked")
		c.workers[worker].Signal(syscall.SIGTERM)
		testenv.Eventually(t, "the worker's end", c.workers[worker].Exited)
		// Had one of these runs pushed the state, the next would not be held, and the apply would not push it.
		for _, request := range []api.RunRequest{{Action: api.Plan, Ref: "main"}, plan, {Action: api.Drift}} {
			request.Select = []string{"network"}
			held := client.Finish(name, request, api.Failed)
			client.Expect(held, "network=held")
			contains(t, "the reason", held.Stacks[0].Error, "could not save its state", "Start an apply")
		}
		applied := client.Finish(name, apply, api.Succeeded)
		client.Expect(applied, "network=unchanged first=applied second=applied")
		contains(t, "the log", logOf(client.Events(applied.ID)), "now written to the backend")
		g.expect("network=1")
		if got := resources(client, name); len(got) != 2 {
			t.Errorf("the resources are %v", got)
		}
	})
}

func (c *cluster) find(pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(c.Dir, pattern))
	return found
}

// readStream reads a run's stream as a browser does, up to a line of output or to its end.
func readStream(c Client, id string, after int64, until string) (events []event.Event) {
	c.T.Helper()
	request, err := http.NewRequestWithContext(c.T.Context(), http.MethodGet, c.URL+"/api/v1/runs/"+id+"/events", nil)
	Check(c.T, err)
	request.Header.Set("Authorization", "Bearer "+c.Token)
	if after > 0 {
		request.Header.Set("Last-Event-ID", fmt.Sprint(after))
	}
	response, err := http.DefaultClient.Do(request)
	Check(c.T, err)
	defer response.Body.Close()
	if kind := response.Header.Get("Content-Type"); kind != "text/event-stream" {
		c.T.Fatalf("the stream is %s, %s", response.Status, kind)
	}
	lastID := ""
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		field, text, _ := strings.Cut(lines.Text(), ": ")
		if field == "id" {
			lastID = text
		} else if field == "data" {
			var e event.Event
			Check(c.T, json.Unmarshal([]byte(text), &e))
			if fmt.Sprint(e.Seq) != lastID {
				c.T.Errorf("the event %d has the id %s", e.Seq, lastID)
			}
			events = append(events, e)
			if until != "" && e.Line == until {
				break
			}
		}
	}
	return events
}

func TestSharedWork(t *testing.T) {
	t.Parallel()
	c := newCluster(t)

	t.Run("approvals", func(t *testing.T) {
		client, name, g := c.deploy(t, c.chain)
		first := client.Await(client.Begin(name, apply), api.AwaitingApproval)
		client.Expect(first, "network=changes first=deferred second=deferred")
		client.Refused(http.StatusConflict, "not the digest", http.MethodPost, "/runs/"+first.ID+"/approve", api.Approval{Digest: strings.Repeat("0", 64)})
		g.expect("network=0")
		c.Admin(c.servers[1]).In(t).Approve(first)
		client.Expect(client.Await(first.ID, api.Succeeded), "network=applied first=applied second=applied")
		client.Refused(http.StatusConflict, "awaits no approval", http.MethodPost, "/runs/"+first.ID+"/approve", api.Approval{Digest: first.Digest})

		// Running a command again is not safe, so its later plan asks by itself.
		client.Do(http.MethodPatch, "/deployments/"+name, api.DeploymentPatch{Vars: Values(t, `{"size": 2}`)}, nil)
		second := client.Await(client.Begin(name, apply), api.AwaitingApproval)
		client.Refused(http.StatusConflict, "not the digest", http.MethodPost, "/runs/"+second.ID+"/approve", api.Approval{Digest: first.Digest})
		client.Approve(second)
		later := client.Await(second.ID, api.AwaitingApproval)
		client.Expect(later, "network=applied first=changes second=queued")
		client.Refused(http.StatusConflict, "not the digest", http.MethodPost, "/runs/"+second.ID+"/approve", api.Approval{Digest: second.Digest})
		g.expect("network=2 first=1")
		client.Approve(later)
		client.Expect(client.Await(second.ID, api.Succeeded), "network=applied first=applied second=unchanged")
		g.expect("network=2 first=2 second=1")

		// A plan is stale once the settings that it was made from have changed.
		client.Do(http.MethodPatch, "/deployments/"+name, api.DeploymentPatch{Vars: Values(t, `{"size": 3}`)}, nil)
		third := client.Await(client.Begin(name, apply), api.AwaitingApproval)
		client.Do(http.MethodPatch, "/deployments/"+name, api.DeploymentPatch{Vars: Values(t, `{"size": 4}`)}, nil)
		client.Approve(third)
		stale := client.Await(third.ID, api.Failed)
		client.Expect(stale, "network=held first=blocked second=blocked")
		contains(t, "the error", stale.Stacks[0].Error, "stale")
		g.expect("network=2")
	})

	t.Run("cancel", func(t *testing.T) {
		client, name, g := c.deploy(t, c.chain)
		g.hold("network")
		id, queued, asking := client.Begin(name, unasked), client.Begin(name, unasked), client.Begin(name, apply)
		g.await("network.started")
		other := c.Admin(c.servers[1]).In(t)
		other.Do(http.MethodPost, "/runs/"+queued+"/cancel", nil, nil)
		other.Expect(other.Await(queued, api.Cancelled), "")
		other.Do(http.MethodPost, "/runs/"+id+"/cancel", nil, nil)
		client.Expect(client.Await(id, api.Cancelled), "network=interrupted first=blocked second=blocked")
		if got := resources(client, name); !slices.Contains(got, "terraform_data.early") {
			t.Errorf("after the cancel the state has %v", got)
		}
		client.Await(asking, api.AwaitingApproval)
		other.Do(http.MethodPost, "/runs/"+asking+"/cancel", nil, nil)
		client.Expect(client.Await(asking, api.Cancelled), "network=held first=held second=held")
		client.Refused(http.StatusConflict, "has ended", http.MethodPost, "/runs/"+id+"/cancel", nil)
		g.expect("network=1 first=0")
	})

	t.Run("pools", func(t *testing.T) {
		repo := c.Repo("pools", commands)
		repo.Commit(map[string]string{"corbel.hcl": strings.Replace(commands["corbel.hcl"], `"second" {`, "\"second\" {\n pool = \"DMZ west\"", 1)})
		client, name, g := c.deploy(t, repo)
		id := client.Begin(name, unasked)
		contains(t, "the log", logOf(readStream(client, id, 0, "first is done")), "corbel worker --pool DMZ west")
		testenv.Eventually(t, "the wait", func() bool { return Statuses(Get[*api.Run](client, "/runs/"+id)) == "first=applied second=queued" })
		// The source is in the database by now.
		Check(t, os.RemoveAll(repo.Dir))
		pooled := c.Worker("--pool", "DMZ west")
		if run := client.Await(id, api.Succeeded); !strings.Contains(run.Stacks[1].Worker, fmt.Sprintf("-%d-", pooled.Process.Pid)) {
			t.Errorf("the pool's stack ran on %s", run.Stacks[1].Worker)
		}
		client.Expect(client.Finish(name, destroy, api.Succeeded), "second=destroyed first=destroyed")
		g.expect("first=1 second=1")
	})

	t.Run("state", func(t *testing.T) {
		client := c.Admin(c.servers[0]).In(t)
		repo := c.Repo("plain", map[string]string{"main.tf": `terraform {
  backend "local" { path = "shared.tfstate" }
}
variable "urls" { type = string }
resource "terraform_data" "vm" {
  provisioner "local-exec" { command = "echo $PG_CONN_STR >> ${var.urls}" }
}
output "id" { value = terraform_data.vm.id }
`})
		urls := filepath.Join(t.TempDir(), "urls")
		for _, name := range []string{"red", "blue"} {
			client.Deploy(name, api.Settings{GitURL: repo.Dir, Vars: Values(t, `{"urls": %q}`, urls)})
			client.Expect(client.Finish(name, apply, api.Succeeded), "main=applied")
		}
		text, err := os.ReadFile(urls)
		Check(t, err)
		red := strings.Fields(string(text))[0]
		var schemas [2]string
		for i, name := range []string{"red", "blue"} {
			location := Get[api.StackDetail](client, "/deployments/"+name+"/stacks/main").Location
			schemas[i] = strings.TrimSuffix(location[strings.Index(location, "schema=")+len("schema="):], ")")
		}
		if n := pgtest.Count(t, red, `SELECT count(*) FROM `+schemas[0]+`.states`); n != 1 || outputs(client, "red", "") == outputs(client, "blue", "") {
			t.Errorf("red has %d states, and the outputs %s", n, outputs(client, "red", ""))
		}
		for _, table := range []string{schemas[1] + ".states", "public.corbel_stacks", "public.corbel_tokens", "public.river_job"} {
			if err := pgtest.Exec(t, red, `SELECT * FROM `+table); err == nil || !strings.Contains(err.Error(), "permission denied") {
				t.Errorf("a stack's role reads %s: %v", table, err)
			}
		}
		contains(t, "the state", string(List[api.State](client, "/deployments/red/state")[0].State), `"terraform_data"`)
		client.Refused(http.StatusConflict, "destroy them first", http.MethodDelete, "/deployments/red", nil)
		client.Finish("red", destroy, api.Succeeded)
		client.Do(http.MethodDelete, "/deployments/red", nil, nil)
		if pgtest.Exec(t, red, `SELECT 1`) == nil {
			t.Error("the role of a deleted deployment still signs in")
		}
		// What a forced delete leaves is found again.
		client.Do(http.MethodDelete, "/deployments/blue?force=true", nil, nil)
		client.Deploy("blue", api.Settings{GitURL: repo.Dir, Vars: Values(t, `{"urls": %q}`, urls)})
		client.Expect(client.Finish("blue", plan, api.Succeeded), "main=unchanged")

		repo.Commit(map[string]string{"corbel.hcl": "project \"p\" {}\nstack \"terraform\" \"own\" { source = \".\" }\n"})
		client.Deploy("disk", api.Settings{GitURL: repo.Dir})
		contains(t, "the error", client.Finish("disk", plan, api.Failed).Error, "corbel.hcl:2", "State on one worker's disk")
	})
}
