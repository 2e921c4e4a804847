package everything_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// cli is the driver that runs corbel in a folder.
type cli struct {
	t       *testing.T
	root    string
	env     []string
	printed bytes.Buffer
}

func newCLI(t *testing.T, env []string) *cli {
	return &cli{t: t, root: t.TempDir(), env: proc.MergeEnv(testenv.Loopback(t), env)}
}

// run runs corbel, which must exit with the given status, and returns its standard output.
func (c *cli) run(status int, args string) string {
	c.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(corbel, strings.Fields(args)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.root, c.env, &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != status {
		c.t.Fatalf("corbel %s: %v, want status %d\n%s%s", args, err, status, &stdout, &stderr)
	}
	c.printed.WriteString(stdout.String() + stderr.String())
	return stdout.String()
}

func (c *cli) summary(status int, args string) *event.Summary {
	c.t.Helper()
	stdout := strings.TrimSpace(c.run(status, args+" --json --verbose"))
	var last event.Event
	if err := json.Unmarshal([]byte(stdout[strings.LastIndexByte(stdout, '\n')+1:]), &last); err != nil || last.Type != event.Ended {
		c.t.Fatalf("corbel %s does not end in a summary (%v):\n%s", args, err, stdout)
	}
	return last.Summary
}

func (c *cli) Edit(files map[string]string) {
	c.t.Helper()
	for name, text := range files {
		path := filepath.Join(c.root, name)
		err := os.RemoveAll(path)
		if text != "" {
			err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
		}
		if err != nil {
			c.t.Fatal(err)
		}
	}
}

func (c *cli) Plan() *event.Summary           { return c.summary(0, "plan") }
func (c *cli) Apply() *event.Summary          { return c.summary(0, "apply --yes") }
func (c *cli) Destroy() *event.Summary        { return c.summary(0, "destroy --yes") }
func (c *cli) DestroyOrphans() *event.Summary { return c.summary(0, "destroy --orphans --yes") }
func (c *cli) Outputs(address string) []byte  { return []byte(c.run(0, "output --json "+address)) }

func (c *cli) Traces() map[string][]byte {
	c.t.Helper()
	for _, args := range []string{"logs", "history", "status"} {
		c.run(0, args)
	}
	traces := map[string][]byte{"what corbel printed": c.printed.Bytes()}
	for _, dir := range []string{c.root, proc.Getenv(c.env, "HOME")} {
		err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.Type().IsRegular() {
				traces[path], err = os.ReadFile(path)
			}
			return err
		})
		if err != nil {
			c.t.Fatal(err)
		}
	}
	return traces
}
