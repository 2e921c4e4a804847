package everything_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/testenv/clitest"
)

// cli is the driver that runs corbel in a folder.
type cli struct{ *clitest.Project }

func newCLI(t *testing.T, env []string) *cli {
	c := &cli{clitest.New(t, corbel)}
	c.Setenv(env...)
	return c
}

// run is Run with the arguments in one string. It returns the standard output.
func (c *cli) run(status int, args string) string {
	c.T.Helper()
	stdout, _ := c.Run(status, strings.Fields(args)...)
	return stdout
}

// summary is Summary with the arguments in one string. --verbose gives a secret every chance to leak.
func (c *cli) summary(status int, args string) *event.Summary {
	c.T.Helper()
	summary, _ := c.Summary(status, strings.Fields(args+" --verbose")...)
	return summary
}

func (c *cli) Edit(files map[string]string) {
	c.T.Helper()
	for name, text := range files {
		err := os.RemoveAll(filepath.Join(c.Dir, name))
		if err != nil {
			c.T.Fatal(err)
		}
		if text != "" {
			c.Write(name, text)
		}
	}
}

func (c *cli) Plan() *event.Summary           { return c.summary(0, "plan") }
func (c *cli) Apply() *event.Summary          { return c.summary(0, "apply --yes") }
func (c *cli) Destroy() *event.Summary        { return c.summary(0, "destroy --yes") }
func (c *cli) DestroyOrphans() *event.Summary { return c.summary(0, "destroy --orphans --yes") }
func (c *cli) Outputs(address string) []byte  { return []byte(c.run(0, "output --json "+address)) }

func (c *cli) Traces() map[string][]byte {
	c.T.Helper()
	for _, args := range []string{"logs", "history", "status"} {
		c.run(0, args)
	}
	traces := map[string][]byte{"what corbel printed": []byte(c.Printed())}
	for _, dir := range []string{c.Dir, proc.Getenv(c.Env, "HOME")} {
		err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.Type().IsRegular() {
				traces[path], err = os.ReadFile(path)
			}
			return err
		})
		if err != nil {
			c.T.Fatal(err)
		}
	}
	return traces
}
