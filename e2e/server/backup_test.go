package server_test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/server/api"
	. "github.com/corbel-iac/corbel/internal/server/servertest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// restore loads what pg_dump wrote into a site's empty database.
func restore(t *testing.T, site *Site, dump string) {
	t.Helper()
	psql := exec.Command(testenv.Tool(t, "psql"), "--set", "ON_ERROR_STOP=1", site.DatabaseURL())
	psql.Stdin = strings.NewReader(dump)
	if out, err := psql.CombinedOutput(); err != nil {
		t.Fatalf("restoring: %v\n%s", err, out)
	}
}

// It follows docs/operations.md, to another PostgreSQL and to another key.
func TestRestoreAndChangeOfKey(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	old := OnPostgres(t, corbel, "-F")
	c, repo := old.Admin(old.Server()), old.Repo("plain", map[string]string{"main.tf": `resource "terraform_data" "vm" {}`})
	c.Deploy("a", api.Settings{GitURL: repo.Dir})
	c.Finish("a", apply, api.Succeeded)
	waiting := c.Await(c.Begin("a", destroy), api.AwaitingApproval)
	dump, err := exec.Command(testenv.Tool(t, "pg_dump"), "--no-owner", "--no-privileges", old.DatabaseURL()).Output()
	Check(t, err)
	old.Postgres.Stop()

	restored := OnPostgres(t, corbel, "-F")
	restore(t, restored, string(dump))
	exits(t, restored.Command("token", "list"), 1, "is encrypted for the key")
	key, err := secret.NewKey()
	Check(t, err)
	restored.Env = proc.MergeEnv(restored.Env, []string{"CORBEL_KEY=" + key.Text() + proc.Getenv(old.Env, "CORBEL_KEY")})
	restored.Corbel("token", "list")
	restored.Env = proc.MergeEnv(restored.Env, []string{"CORBEL_KEY=" + key.Text()})
	c = restored.Admin(restored.Server("--allow-repo", repo.Dir)).As(c.Token)
	c.Do(http.MethodPost, "/runs/"+waiting.ID+"/cancel", nil, nil)
	c.Expect(c.Finish("a", apply, api.Succeeded), "main=unchanged")
	c.Expect(c.Finish("a", destroy, api.Succeeded), "main=destroyed")
}
