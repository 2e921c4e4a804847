package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/corbel-iac/corbel/internal/testenv"
)

func needPulumi(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "pulumi")
	testenv.Tool(t, "pulumi-language-yaml")
}

func TestPulumiScripts(t *testing.T) {
	needPulumi(t)
	runScripts(t, "pulumi")
}

// slowProgram makes one resource, and then reads the file "gate" for a second.
// The path hangs on the first one's id, so a preview does not read it.
const slowProgram = `
-- corbel.hcl --
project "t" {}
stack "pulumi" "s" {
  source = "program"
  binary = "./noting"
}
-- noting --
#!/bin/sh
[ "$1" != up ] || { echo $$ > "$WORK/pid.new"; mv "$WORK/pid.new" "$WORK/pid"; }
exec pulumi "$@"
-- program/Pulumi.yaml --
name: demo
runtime: yaml
resources:
  first: {type: "pulumi:index:Stash", properties: {input: 1}}
  second:
    type: pulumi:index:Stash
    properties:
      input:
        fn::readFile:
          fn::select: [0, {"fn::split": [" ", "gate ${first.id}"]}]
`

func TestStoppingPulumiLosesNothing(t *testing.T) {
	needPulumi(t)
	for name, stop := range map[string]func(p *project, corbel, pulumi int, open func()){
		"Ctrl-C": func(p *project, corbel, _ int, open func()) {
			_ = syscall.Kill(-corbel, syscall.SIGINT)
			testenv.Eventually(p.T, "corbel to stop", func() bool { return strings.Contains(p.Read("log"), "Stopping") })
			open()
		},
		"kill -9": func(_ *project, corbel, _ int, open func()) {
			_ = syscall.Kill(-corbel, syscall.SIGKILL)
			open()
		},
		"a crash of Pulumi": func(p *project, _, pulumi int, open func()) {
			_ = syscall.Kill(-pulumi, syscall.SIGKILL)
			addPendingOperation(p)
			open()
			if r := p.Expect(1, "s=held", "plan", "--lock-timeout", "2m").Stacks[0]; !strings.Contains(r.Error, "locked by") || !strings.Contains(r.Error, "it was creating") {
				p.T.Errorf("the next plan says %q", r.Error)
			}
			p.Run(0, "state", "repair", "s")
			if backups, _ := filepath.Glob(p.Dir + "/.corbel/state/*/before-repair-*.json"); len(backups) != 1 {
				p.T.Errorf("the backups are %v", backups)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, slowProgram)
			path := filepath.Join(p.Dir, "program", "gate")
			if err := syscall.Mkfifo(path, 0o600); err != nil {
				t.Fatal(err)
			}
			cmd, pulumi := p.started(nil, "apply", "--yes")
			var gate *os.File
			testenv.Eventually(t, "the program to be halfway", func() bool {
				if gate == nil {
					gate, _ = os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
				}
				return gate != nil && strings.Contains(p.Read("log"), "first: create done")
			})
			stop(p, cmd.Process.Pid, pulumi, func() {
				_, _ = gate.WriteString("text")
				gate.Close()
				_ = cmd.Wait()
				testenv.Eventually(t, "Pulumi to end", func() bool { return !running(pulumi) })
				_ = os.Remove(path)
				p.Write("program/gate", "text")
			})
			if out, _ := p.Run(0, "apply", "--yes", "--lock-timeout", "2m"); strings.Contains(out, "Stash::first") {
				t.Errorf("the first resource was lost:\n%s", out)
			}
			p.Expect(0, "s=unchanged", "plan")
		})
	}
}

// addPendingOperation leaves in the checkpoint what a crash inside a provider's
// call would; the one resource that needs no provider is too quick for that.
func addPendingOperation(p *project) {
	paths, _ := filepath.Glob(p.Dir + "/.corbel/state/*/.pulumi/stacks/demo/*.json")
	name := strings.TrimPrefix(paths[0], p.Dir)
	const pending = `"pending_operations": [{"type": "creating", "resource": {"urn": "urn:pulumi:t-s::demo::pulumi:index:Stash::second", "custom": true, "type": "pulumi:index:Stash"}}], "resources":`
	text := strings.Replace(p.Read(name), `"resources":`, pending, 1)
	if !json.Valid([]byte(text)) {
		p.T.Fatalf("the checkpoint is %s", text)
	}
	p.Write(name, text)
}
