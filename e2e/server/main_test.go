// Package server_test runs the corbel program as servers and workers.
package server_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/server/api"
	. "github.com/corbel-iac/corbel/internal/server/servertest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// corbel is the binary under test.
var corbel string

func TestMain(m *testing.M) {
	os.Exit(testenv.WithCorbel(func(program string) int {
		corbel = program
		return m.Run()
	}))
}

var (
	plan    = api.RunRequest{Action: api.Plan}
	apply   = api.RunRequest{Action: api.Apply}
	destroy = api.RunRequest{Action: api.Destroy}
	unasked = api.RunRequest{Action: api.Apply, AutoApprove: true}
)

// gates is a folder outside corbel, through which a test holds a stack's command
// up and counts how often it started.
type gates struct {
	t   *testing.T
	dir string
}

// gateScript counts a start, prints, and waits for as long as it is held. Its
// folder going away ends it too.
const gateScript = `echo start >> "$GATES/$1.started"
echo "$1 has started"
while [ -e "$GATES/$1.held" ]; do sleep 0.05; done
echo "$1 is done"
echo end >> "$GATES/$1.ended"
[ -z "$CORBEL_OUTPUTS" ] || echo "{\"id\": \"$1-id\"}" > "$CORBEL_OUTPUTS"
`

func newGates(t *testing.T) gates { return gates{t, t.TempDir()} }

func (g gates) env() map[string]string { return map[string]string{"GATES": g.dir} }

func (g gates) hold(name string) {
	Check(g.t, os.WriteFile(filepath.Join(g.dir, name+".held"), nil, 0o644))
}
func (g gates) release(name string) { Check(g.t, os.Remove(filepath.Join(g.dir, name+".held"))) }

func (g gates) count(file string) int {
	text, _ := os.ReadFile(filepath.Join(g.dir, file))
	return strings.Count(string(text), "\n")
}

func (g gates) await(file string) {
	g.t.Helper()
	testenv.Eventually(g.t, file, func() bool { return g.count(file) > 0 })
}

// expect checks how often each command started, given as "NAME=N ...".
func (g gates) expect(want string) {
	g.t.Helper()
	var got []string
	for word := range strings.FieldsSeq(want) {
		name, _, _ := strings.Cut(word, "=")
		got = append(got, fmt.Sprintf("%s=%d", name, g.count(name+".started")))
	}
	if strings.Join(got, " ") != want {
		g.t.Errorf("the commands started %v times, want %s", got, want)
	}
}

// chain is a network in OpenTofu, whose creation passes a gate, and two commands after it.
var chain = map[string]string{
	"corbel.hcl": `project "chain" {}
vars { size = 1 }
stack "terraform" "network" {
  source = "network"
  inputs = { size = var.size }
}
stack "exec" "first" {
  apply  = ["sh", "network/gate.sh", "first"]
  inputs = { network = stack.network.id }
}
stack "exec" "second" {
  apply  = ["sh", "network/gate.sh", "second"]
  inputs = { first = stack.first.id }
}
`,
	"network/gate.sh": gateScript,
	"network/main.tf": `variable "size" { type = number }
resource "terraform_data" "early" {}
resource "terraform_data" "network" {
  triggers_replace = var.size
  depends_on       = [terraform_data.early]
  provisioner "local-exec" { command = "sh gate.sh network" }
}
output "id" { value = terraform_data.network.id }
`,
}

// commands is chain with no tool.
var commands = map[string]string{
	"corbel.hcl": `project "commands" {}
stack "exec" "first" { apply = ["sh", "gate.sh", "first"] }
stack "exec" "second" {
  apply  = ["sh", "gate.sh", "second"]
  inputs = { first = stack.first.id }
}
`,
	"gate.sh": gateScript,
}

func logOf(events []event.Event) string {
	text, _ := json.Marshal(events)
	return string(text)
}

func contains(t *testing.T, what, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%s lacks %q:\n%s", what, want, text)
		}
	}
}

func lacks(t *testing.T, what, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("%s has %q", what, part)
		}
	}
}

// outputs returns a deployment's as "STACK.NAME=JSON ...".
func outputs(c Client, deployment, query string) string {
	c.T.Helper()
	var words []string
	for _, o := range List[api.Output](c, "/deployments/"+deployment+"/outputs"+query) {
		words = append(words, o.Stack+"."+o.Name+"="+string(o.Value))
	}
	return strings.Join(words, " ")
}

// filesOf returns all that is in the files below a folder.
func filesOf(t *testing.T, dir string) string {
	var all strings.Builder
	Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			text, _ := os.ReadFile(path) // it may be gone by now
			all.Write(text)
		}
		return nil
	}))
	return all.String()
}
