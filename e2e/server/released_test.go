package server_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/forge/forgetest"
	. "github.com/corbel-iac/corbel/internal/server/servertest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// releasedVars is a project that has the vars which the released deployment sets.
const releasedVars = `project "shop" {}
vars {
  password = ""
  size     = 0
}`

// releasedProject is what the samples were applied from. A sample's check takes the place of the %s.
const releasedProject = `project "shop" {}
stack "terraform" "network" { source = "network" }
stack "exec" "kept" {
  apply   = ["sh", "-c", "echo making; cp $CORBEL_INPUTS $CORBEL_OUTPUTS"]
  destroy = ["sh", "-c", "echo removing with $${#TOKEN} characters"]
  %s
  inputs  = { password = var.password, size = var.size }
}
stack "exec" "pending" {
  apply  = ["sh", "-c", "cp $CORBEL_INPUTS $CORBEL_OUTPUTS"]
  inputs = { size = stack.kept.size }
}
`

// releasedSample is a server's data as a release stored it. Its repository is gone. It has three runs of the
// deployment shop: one applied kept and network, one awaits approval to apply pending, and one changed nothing.
type releasedSample struct {
	// folder is in testdata/released, and is named for the version of the tables. It has a key, an admin's
	// token, and either a data folder or the dump of a PostgreSQL database.
	folder   string
	postgres bool
	// check is the line of releasedProject that differs between the samples.
	check string
	// drifted are the stacks in which a check found drift.
	drifted []string
	// approved is how the stacks of the waiting run are to end.
	approved string
}

// Never write a sample again: if its test fails, users' upgrades would too.
var releasedSamples = []releasedSample{
	{folder: "1", approved: "pending=applied"},
	{
		folder:   "1-postgres",
		postgres: true,
		check:    `check = ["sh", "-c", "test -z \"$BROKEN\""]`,
		drifted:  []string{"kept"},
		approved: "kept=unchanged pending=applied",
	},
}

func (s releasedSample) path(name string) string {
	return filepath.Join("testdata", "released", s.folder, name)
}

// site returns one that has the sample's data and key, and no server yet.
func (s releasedSample) site(t *testing.T) (site *Site) {
	t.Helper()
	if s.postgres {
		site = OnPostgres(t, corbel, "-F")
		restore(t, site, filesOf(t, s.path("dump.sql")))
	} else {
		site = New(t, corbel)
		Check(t, os.CopyFS(site.Data(), os.DirFS(s.path("data"))))
	}
	site.Env = proc.MergeEnv(site.Env, []string{"CORBEL_KEY=" + filesOf(t, s.path("test-key.txt"))})
	return site
}

func TestWhatReleasesStoredStillOpens(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	folders, _ := filepath.Glob("testdata/released/*")
	if len(folders) != len(releasedSamples) {
		t.Fatalf("the folders %v are not those of releasedSamples", folders)
	}
	for _, sample := range releasedSamples {
		t.Run(sample.folder, func(t *testing.T) {
			t.Parallel()
			site := sample.site(t)
			p := playground{site: site, repo: site.Repo("shop", map[string]string{"corbel.hcl": releasedVars})}
			p.StandIn = forgetest.GitHub(t, p.repo.Dir, false)
			admin := site.Admin(site.Server("--allow-repo", p.Prefix()))
			p.watcher = watcher{admin, p.StandIn}
			c := admin.As(strings.TrimSpace(filesOf(t, sample.path("test-token.txt"))))

			sample.checkHistory(t, c)
			sample.checkApproval(t, c)
			sample.checkNothingIsLeftToDo(site, c)
			run := c.Finish("shop", destroy, api.Succeeded)
			c.Expect(run, "pending=destroyed kept=destroyed network=destroyed")
			contains(t, "the destroy's log", logOf(c.Events(run.ID)),
				"removing with 12 characters", "terraform_data.vpc")
			checkAForgeCanBeAdded(p)
		})
	}
}

func (s releasedSample) checkHistory(t *testing.T, c Client) {
	t.Helper()
	for _, stack := range List[api.Stack](c, "/deployments/shop/stacks") {
		if (stack.Commit != "") != (stack.Status != "") {
			t.Errorf("the stack %s is %q at the commit %q", stack.Address, stack.Status, stack.Commit)
		}
	}
	runs := List[api.RunBrief](c, "/deployments/shop/runs")
	contains(t, "the first run's log", logOf(c.Events(runs[2].ID)), "making")
	drifted := Get[api.Deployment](c, "/deployments/shop").Drift
	if !slices.Equal(drifted, s.drifted) || runs[0].Drifted != len(s.drifted) {
		t.Errorf("%v have drifted, and the last run counts %d; want %v", drifted, runs[0].Drifted, s.drifted)
	}
}

func (s releasedSample) checkApproval(t *testing.T, c Client) {
	t.Helper()
	waiting := List[api.RunBrief](c, "/deployments/shop/runs")[1].ID
	c.Approve(c.Await(waiting, api.AwaitingApproval))
	c.Expect(c.Await(waiting, api.Succeeded), s.approved)
	lacks(t, "the approved run's log", logOf(c.Events(waiting)), "making")
	contains(t, "the outputs", outputs(c, "shop", "?show_sensitive=true"),
		`kept.password="released-secret"`, "pending.size=111111111111111111")
	lacks(t, "the masked outputs", outputs(c, "shop", ""), "released-secret")
	contains(t, "the resources", strings.Join(resources(c, "shop"), " "), "terraform_data.vpc")
}

// checkNothingIsLeftToDo plans the same files from a new repository, to see that no command would run again.
// It does not apply them, so that a destroy still has to work from the commit that the release stored.
func (s releasedSample) checkNothingIsLeftToDo(site *Site, c Client) {
	c.T.Helper()
	repo := site.Repo("again", map[string]string{
		"corbel.hcl":      fmt.Sprintf(releasedProject, s.check),
		"network/main.tf": `resource "terraform_data" "vpc" {}` + "\n",
	})
	c.Do(http.MethodPatch, "/deployments/shop", api.DeploymentPatch{GitURL: &repo.Dir}, nil)
	c.Expect(c.Finish("shop", plan, api.Succeeded), "kept=unchanged network=unchanged pending=unchanged")
}

// checkAForgeCanBeAdded gives the deployment a forge, and has a pull request planned.
func checkAForgeCanBeAdded(p playground) {
	p.T.Helper()
	settings := p.Settings()
	p.Do(http.MethodPatch, "/deployments/shop", api.DeploymentPatch{
		GitURL: &settings.GitURL, Ref: new("main"), Path: new(""), PullRequests: new(true),
		Forge: &api.ForgePatch{Type: new("github"), Token: &settings.Forge.Token, WebhookSecret: new(forgetest.Secret)},
	}, nil)
	number, opened := p.Open(forgetest.Writer, p.propose(echoing("migrated")))
	p.send(opened)
	p.comment(number, "1 with changes", "migrated")
}
