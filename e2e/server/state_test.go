package server_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/corbel-iac/corbel/internal/server/api"
	. "github.com/corbel-iac/corbel/internal/server/servertest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// haltingProgram makes one resource, and then reads the file "gate" for a second.
// The path hangs on the first one's id, so a preview does not read it.
var haltingProgram = map[string]string{
	"corbel.hcl": `project "p" {}
stack "pulumi" "s" {
  source = "program"
  binary = "./noting"
}`,
	"noting": `#!/bin/sh
if [ "$1" = up ] && [ -e "$GATES/up.held" ]; then
  rm gate; mkfifo gate
  echo $PPID $$ > "$GATES/pids"
  ln -s "$PWD/gate" "$GATES/pipe"
fi
exec pulumi "$@"
`,
	"program/gate": "text",
	"program/Pulumi.yaml": `name: demo
runtime: yaml
resources:
  first: {type: "pulumi:index:Stash", properties: {input: {"fn::secret": hunter2}}}
  second:
    type: pulumi:index:Stash
    properties:
      input:
        fn::readFile:
          fn::select: [0, {"fn::split": [" ", "gate ${first.id}"]}]
`,
}

func TestPulumiIsRepairedAndMoved(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "pulumi")
	testenv.Tool(t, "pulumi-language-yaml")
	site, g := OnPostgres(t, corbel, "-F"), newGates(t)
	c, worker := site.Admin(site.Server("--no-worker")), site.Worker(workerFlags...)
	repo := site.Repo("r", haltingProgram)
	c.Deploy("a", api.Settings{GitURL: repo.Dir, Env: g.env()})
	Check(t, os.Chmod(filepath.Join(repo.Dir, "noting"), 0o755))
	repo.Commit(nil)

	g.hold("up")
	id := c.Begin("a", unasked)
	testenv.Eventually(t, "the program to be halfway", func() bool {
		pipe, err := os.OpenFile(filepath.Join(g.dir, "pipe"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			t.Cleanup(func() { pipe.Close() })
		}
		return err == nil
	})
	text, err := os.ReadFile(filepath.Join(g.dir, "pids"))
	Check(t, err)
	// The worker, the job and the tool go at once, with no word to one another.
	worker.Signal(syscall.SIGSTOP)
	for word := range strings.FieldsSeq(string(text)) {
		pid, err := strconv.Atoi(word)
		Check(t, err)
		_ = syscall.Kill(-pid, syscall.SIGKILL)
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	worker.Kill()
	g.release("up")
	site.Worker(workerFlags...)
	c.Expect(c.Await(id, api.Failed), "s=unknown")
	c.Do(http.MethodPost, "/deployments/a/stacks/s/repair", nil, nil)
	if changes := c.Finish("a", apply, api.Succeeded).Stacks[0].Changes; len(changes) != 1 || !strings.HasSuffix(changes[0].Address, "second") {
		t.Errorf("the next apply did %+v", changes)
	}

	// Another installation has another passphrase.
	other := New(t, corbel)
	o := other.Admin(other.Server("--allow-repo", site.Repos()))
	o.Deploy("a", api.Settings{GitURL: repo.Dir, Env: g.env()})
	o.Finish("a", plan, api.Succeeded)
	o.Do(http.MethodPut, "/deployments/a/stacks/s/state", List[api.State](c, "/deployments/a/state")[0].State, nil)
	o.Expect(o.Finish("a", plan, api.Succeeded), "s=unchanged")
	lacks(t, "the state that was pushed", filesOf(t, filepath.Join(other.Data(), "deployments", "a", "state")), "hunter2")
}

func TestNoStateIsLeftBehindUnsaid(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	site := New(t, corbel)
	const project = "project \"p\" {}\nstack \"terraform\" \"up\" { source = \"m\" }\n"
	c, repo := site.Admin(site.Server()), site.Repo("r", map[string]string{
		"corbel.hcl": project + "stack \"terraform\" \"down\" {\n source = \"m\"\n inputs = { v = stack.up.id }\n}",
		"m/main.tf":  "variable \"v\" { default = \"\" }\nresource \"terraform_data\" \"vm\" { input = var.v }\noutput \"id\" { value = terraform_data.vm.id }",
	})
	for _, name := range []string{"old", "new"} {
		c.Deploy(name, api.Settings{GitURL: repo.Dir})
	}
	c.Finish("old", apply, api.Succeeded)
	c.Finish("new", plan, api.Succeeded)
	for _, s := range slices.Backward(List[api.State](c, "/deployments/old/state")) {
		c.Do(http.MethodPut, "/deployments/new/stacks/"+s.Stack+"/state", s.State, nil)
	}
	c.Expect(c.Finish("new", plan, api.Succeeded), "up=unchanged down=unchanged")

	// What was pushed may be the only copy, although nothing is applied.
	c.Refused(http.StatusConflict, "no record of up", http.MethodDelete, "/deployments/new/stacks/up", nil)
	c.Do(http.MethodDelete, "/deployments/new", nil, nil)
	c.Deploy("new", api.Settings{GitURL: repo.Dir})
	c.Expect(c.Finish("new", plan, api.Succeeded), "up=unchanged down=unchanged")

	repo.Commit(map[string]string{"corbel.hcl": project})
	c.Finish("old", apply, api.Succeeded)
	if states := List[api.State](c, "/deployments/old/state"); len(states) != 2 || !strings.Contains(states[0].Error, "orphan") || states[1].Error != "" {
		t.Errorf("with an orphan, the export is %s", states)
	}
}
