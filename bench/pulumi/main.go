// Command pulumi times a plan of ten Pulumi stacks beside a bare preview of each.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/corbel-iac/corbel/bench/internal/race"
)

const (
	stacks, parallel = 10, 4
	program          = `name: demo
runtime: yaml
config:
  password: {type: string, secret: true}
resources:
  db: {type: "pulumi:index:Stash", properties: {input: "${password}"}}
outputs:
  password: ${db.input}
`
	configuration = `project "bench" {}
stack "pulumi" "s" {
  for_each = [for i in range(%d) : tostring(i)]
  source   = "program"
  config   = { password = sensitive("password-${each.key}") }
}
`
)

var rounds = flag.Int("rounds", 5, "rounds in which the contenders take turns; the median is shown")

func main() { race.Main(run) }

func run(dir string, env []string) (err error) {
	for name, text := range map[string]string{"corbel/corbel.hcl": fmt.Sprintf(configuration, stacks), "corbel/program/Pulumi.yaml": program, "bare/Pulumi.yaml": program} {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
	}
	bareEnv := append([]string{"PULUMI_BACKEND_URL=file://" + dir, "PULUMI_CONFIG_PASSPHRASE=bench"}, env...)
	bare := func(want string, args ...string) error {
		var group errgroup.Group
		group.SetLimit(parallel)
		for i := range stacks {
			group.Go(func() error {
				_, err := race.Command(filepath.Join(dir, "bare"), bareEnv, want, append([]string{"pulumi", "--non-interactive", fmt.Sprint("--stack=s", i)}, args...)...)
				return err
			})
		}
		return group.Wait()
	}
	corbel := func(want string, args ...string) error {
		_, err := race.Command(filepath.Join(dir, "corbel"), env, want, append([]string{"corbel", fmt.Sprint("--parallel=", parallel)}, args...)...)
		return err
	}
	if err := errors.Join(err, bare("Created", "stack", "init", "--no-select"), bare("", "config", "set", "--secret", "password", "a-password"),
		bare("created", "up", "--yes", "--skip-preview"), corbel("10 applied", "apply", "--yes")); err != nil {
		return err
	}
	return race.Run(fmt.Sprintf("A plan with no changes: %d Pulumi stacks with a secret each, %d at once", stacks, parallel), *rounds,
		race.Contender{Name: "pulumi preview of each", Work: func() error { return bare("unchanged", "preview") }},
		race.Contender{Name: "corbel plan", Work: func() error { return corbel("10 unchanged", "plan") }})
}
