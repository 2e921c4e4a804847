// Package ui_test uses the web UI of real servers, and of `corbel ui`, in Chromium.
package ui_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/servertest"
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
	check = servertest.Check
	apply = api.RunRequest{Action: api.Apply}
)

// gate is a file. For as long as it is there, the command of shop stays running.
type gate string

func newGate(t *testing.T) gate { return gate(filepath.Join(t.TempDir(), "gate")) }

func (g gate) shut(t *testing.T) { check(t, os.WriteFile(string(g), nil, 0o644)) }
func (g gate) open(t *testing.T) { check(t, os.Remove(string(g))) }

const password = "correct-horse-battery"

// shop is a database in OpenTofu, and a command that is deferred until it exists.
func shop(t *testing.T, g gate) map[string]string {
	testenv.Tool(t, "tofu")
	return map[string]string{
		"corbel.hcl": `project "shop" {}
vars { replicas = 2 }
`,
		"prod/corbel.hcl": `stack "terraform" "database" {
  source = "database"
  inputs = { replicas = var.replicas }
}
stack "exec" "migrate" {
  apply  = ["sh", "migrate.sh"]
  inputs = { id = stack.database.id }
}
`,
		"prod/migrate.sh": strings.ReplaceAll(`printf '\033[32mconnected\033[0m to the database\n'
while [ -e 'GATE' ]; do sleep 0.05; done
echo "the schema is up to date"
`, "GATE", string(g)),
		"prod/database/main.tf": `variable "replicas" { type = number }
resource "terraform_data" "primary" {
  input = "ssl = on\nreplicas = ${var.replicas}\n"
}
resource "terraform_data" "replica" {
  count            = var.replicas
  triggers_replace = var.replicas
}
output "id" { value = terraform_data.replica[0].id }
output "password" {
  value     = "` + password + `"
  sensitive = true
}
`,
	}
}

// commands needs no tool.
func commands(g gate) map[string]string {
	return map[string]string{
		"corbel.hcl": `project "commands" {}
stack "exec" "first" { apply = ["sh", "first.sh"] }
stack "exec" "second" {
  apply      = ["true"]
  depends_on = [stack.first]
}
`,
		"first.sh": "echo begun\nwhile [ -e '" + string(g) + "' ]; do sleep 0.05; done\necho finished\n",
	}
}
