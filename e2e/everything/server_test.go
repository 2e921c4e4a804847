package everything_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/servertest"
	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/testenv/services"
)

// deployment is the driver that pushes to git, and asks a server on PostgreSQL
// whose two workers have separate disks.
type deployment struct {
	servertest.Client
	site  *servertest.Site
	repo  *servertest.Repo
	shown []byte
}

func newDeployment(t *testing.T, running *services.Services) *deployment {
	site := servertest.OnPostgres(t, corbel, "-F")
	site.Worker()
	d := &deployment{Client: site.Admin(site.Server()), site: site, repo: site.Repo("everything", nil)}
	env := map[string]string{}
	for _, entry := range running.Env() {
		name, text, _ := strings.Cut(entry, "=")
		env[name] = text
	}
	d.Deploy("shop", api.Settings{GitURL: d.repo.Dir, Env: env})
	return d
}

func (d *deployment) run(request api.RunRequest) *event.Summary {
	d.T.Helper()
	events := d.Events(d.Finish("shop", request, api.Succeeded).ID)
	text, err := json.Marshal(events)
	servertest.Check(d.T, err)
	d.shown = append(d.shown, text...)
	return events[len(events)-1].Summary
}

func (d *deployment) Edit(files map[string]string) { d.repo.Commit(files) }
func (d *deployment) Plan() *event.Summary         { return d.run(api.RunRequest{Action: api.Plan}) }
func (d *deployment) Apply() *event.Summary        { return d.run(api.RunRequest{Action: api.Apply}) }
func (d *deployment) Destroy() *event.Summary      { return d.run(api.RunRequest{Action: api.Destroy}) }
func (d *deployment) DestroyOrphans() *event.Summary {
	return d.run(api.RunRequest{Action: api.Destroy, Orphans: true})
}

func (d *deployment) Outputs(address string) []byte {
	values := map[string]json.RawMessage{}
	for _, o := range servertest.List[api.Output](d.Client, "/deployments/shop/outputs?stack="+address) {
		values[o.Name] = o.Value
	}
	text, err := json.Marshal(values)
	servertest.Check(d.T, err)
	return text
}

func (d *deployment) Traces() map[string][]byte {
	d.T.Helper()
	dump, err := exec.Command(testenv.Tool(d.T, "pg_dump"), d.site.DatabaseURL()).Output()
	servertest.Check(d.T, err)
	traces := map[string][]byte{"the events": d.shown, "the database": dump}
	for _, s := range servertest.List[api.Stack](d.Client, "/deployments/shop/stacks") {
		traces["the stack "+s.Address] = servertest.Get[json.RawMessage](d.Client, "/deployments/shop/stacks/"+s.Address)
	}
	servertest.Check(d.T, filepath.WalkDir(d.site.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			traces[path], err = os.ReadFile(path)
		}
		return err
	}))
	return traces
}
