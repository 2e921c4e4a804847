package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/testenv/pgtest"
)

// halfway is a stack that makes one resource, and then waits in the making of a
// second until the file "go" exists.
const halfway = `
-- corbel.hcl --
project "t" {}
vars { timeout = "1h" }
stack "terraform" "s" {
  source  = "m"
  timeout = var.timeout
  inputs  = { secret = sensitive("left-in-clear-${40 + 2}") }
}
-- m/main.tf --
variable "secret" {}
resource "terraform_data" "first" {}
resource "terraform_data" "second" {
  input = terraform_data.first.id
  provisioner "local-exec" {
    command = "cd $WORK; sh -c 'echo $$ > pid.new; mv pid.new pid; for i in $(seq 1200); do test -e go && exit; echo waiting; sleep 0.1; done' & wait"
  }
}
`

// started runs corbel in a process group of its own, as a shell would, until the
// file "pid" appears. It returns the command and that pid.
func (p *project) started(prepare func(*exec.Cmd), args ...string) (*exec.Cmd, int) {
	p.T.Helper()
	log, err := os.Create(filepath.Join(p.Dir, "log"))
	if err != nil {
		p.T.Fatal(err)
	}
	defer log.Close()
	cmd := p.Command(args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	if prepare != nil {
		prepare(cmd)
	}
	if err := cmd.Start(); err != nil {
		p.T.Fatal(err)
	}
	p.T.Cleanup(func() { _ = cmd.Process.Kill() })
	testenv.Eventually(p.T, "the command to start", func() bool { return p.Read("pid") != "" })
	pid, _ := strconv.Atoi(strings.TrimSpace(p.Read("pid")))
	return cmd, pid
}

func (p *project) signalGroup(cmd *exec.Cmd, sig syscall.Signal) {
	if err := syscall.Kill(-cmd.Process.Pid, sig); err != nil {
		p.T.Fatal(err)
	}
}

func (p *project) ended(cmd *exec.Cmd, status int) {
	p.T.Helper()
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != status {
		p.T.Fatalf("corbel ended with %v, want status %d\n%s", err, status, p.Read("log"))
	}
}

func running(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) && !strings.Contains(string(stat), ") Z ")
}

func TestStoppingLosesNothing(t *testing.T) {
	bySignal := func(sig syscall.Signal) func(*project) {
		return func(p *project) {
			cmd, child := p.started(nil, "apply", "--yes")
			p.signalGroup(cmd, sig)
			p.ended(cmd, 130)
			if running(child) || !strings.Contains(p.Read("log"), "1 interrupted") {
				p.T.Errorf("the provisioner's child is running: %v\n%s", running(child), p.Read("log"))
			}
		}
	}
	ways := map[string]func(*project){
		"Ctrl-C":  bySignal(syscall.SIGINT),
		"SIGHUP":  bySignal(syscall.SIGHUP),
		"SIGTERM": bySignal(syscall.SIGTERM),
		"timeout": func(p *project) {
			// A busy machine may need longer than the first timeout to get halfway.
			for seconds := 2; p.Read("pid") == "" && seconds < 100; seconds *= 2 {
				if r := p.Expect(1, "s=failed", "apply", "--yes", "--var", fmt.Sprint("timeout=", seconds, "s")).Stacks[0]; !strings.Contains(r.Error, "timed out after") {
					p.T.Fatalf("the error is %q", r.Error)
				}
			}
			if child, _ := strconv.Atoi(strings.TrimSpace(p.Read("pid"))); child == 0 || running(child) {
				p.T.Errorf("the provisioner's child, %d, is running or never ran", child)
			}
		},
		"closed pipe": func(p *project) {
			r, w, err := os.Pipe()
			if err != nil {
				p.T.Fatal(err)
			}
			go func() {
				_, _ = bufio.NewReader(r).ReadString('\n')
				r.Close()
			}()
			cmd, _ := p.started(func(cmd *exec.Cmd) { cmd.Stdout, cmd.Stderr = w, w }, "apply", "--yes")
			w.Close()
			p.Write("go", "")
			p.ended(cmd, 0)
		},
		"kill -9": func(p *project) {
			cmd, _ := p.started(nil, "apply", "--yes")
			holder := fmt.Sprintf("`corbel apply` (pid %d)", cmd.Process.Pid)
			if r := p.Expect(1, "s=failed", "plan").Stacks[0]; !strings.Contains(r.Error, holder) {
				p.T.Errorf("a second corbel is told %q", r.Error)
			}
			p.signalGroup(cmd, syscall.SIGKILL)
			p.ended(cmd, -1)
			if r := p.Expect(1, "s=failed", "plan").Stacks[0]; !strings.Contains(r.Error, "is still finishing") {
				p.T.Errorf("while the tool lives, a second corbel is told %q", r.Error)
			}
			p.Write("go", "")
			p.Expect(0, "s=unchanged", "plan", "--lock-timeout", "2m")
		},
	}
	withEachTool(t, func(t *testing.T, env string) {
		for name, stop := range ways {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				p := newProject(t, halfway)
				p.Env = append(p.Env, env)
				stop(p)
				if state, _ := p.Run(0, "state", "pull", "s"); !strings.Contains(state, `"first"`) {
					t.Errorf("the first resource is not in the state:\n%s", state)
				}
				p.Write("go", "")
				if out, _ := p.Run(0, "apply", "--yes"); strings.Contains(out, "create terraform_data.first") {
					t.Errorf("the first resource was made again:\n%s", out)
				}
				p.Expect(0, "s=unchanged", "plan")
				if found, err := findSecret(p.Dir, "left-in-clear-42"); err != nil || len(found) > 0 {
					t.Errorf("the secret is in %v (%v)", found, err)
				}
			})
		}
	})
}

func TestEachCtrlCIsPassedOnOnce(t *testing.T) {
	t.Parallel()
	p := newProject(t, `
-- corbel.hcl --
project "t" {}
stack "exec" "s" { apply = ["./count.sh"] }
stack "exec" "next" {
  apply      = ["true"]
  depends_on = [stack.s]
}
-- count.sh --
#!/bin/sh
trap 'echo INT >> signals' INT
echo $$ > pid.new; mv pid.new pid
i=0
while [ ! -e go ] && [ $((i += 1)) -lt 2400 ]; do echo $i > alive; sleep 0.05; done
exit 1
`)
	cmd, _ := p.started(nil, "apply", "--yes")
	for _, want := range []string{"INT\n", "INT\nINT\n"} {
		p.signalGroup(cmd, syscall.SIGINT)
		testenv.Eventually(t, "the signal, and the warning", func() bool {
			return len(p.Read("signals")) >= len(want) && strings.Contains(p.Read("log"), "A second Ctrl-C")
		})
		turn := func() int { n, _ := strconv.Atoi(strings.TrimSpace(p.Read("alive"))); return n }
		first := max(turn(), turn())
		testenv.Eventually(t, "the command to go on", func() bool { return turn() > first+3 })
		if got := p.Read("signals"); got != want {
			t.Fatalf("the command got %q, want %q", got, want)
		}
	}
	p.Write("go", "")
	p.ended(cmd, 130)
	if !strings.Contains(p.Read("log"), "1 interrupted, 1 blocked") {
		t.Error(p.Read("log"))
	}
}

const slowCommand = `
-- corbel.hcl --
project "t" {}
vars { check = false }
stack "exec" "s" {
  apply = ["./slow.sh"]
  check = var.check ? ["test", "-e", "go"] : null
}
-- slow.sh --
#!/bin/sh
cd "$WORK"
echo ran >> count
echo $$ > pid.new; mv pid.new pid
for i in $(seq 1200); do test -e go && break; sleep 0.1; done
echo '{"n": 1}' > "$CORBEL_OUTPUTS"
`

func TestUnknownOutcomeIsNotRetried(t *testing.T) {
	t.Parallel()
	for _, guarded := range []bool{false, true} {
		p := newProject(t, slowCommand)
		args := []string{"apply", "--yes", "--lock-timeout", "2m", "--var", fmt.Sprint("check=", guarded)}
		cmd, _ := p.started(nil, args...)
		p.signalGroup(cmd, syscall.SIGKILL)
		p.ended(cmd, -1)
		p.Write("go", "")
		if guarded {
			p.Expect(0, "s=applied", args...)
		} else {
			p.Expect(1, "s=held", args...)
			if out, _ := p.Run(0, "status"); !strings.Contains(out, "unknown") {
				t.Errorf("status says:\n%s", out)
			}
		}
		if got := p.Read("count"); got != "ran\n" {
			t.Errorf("the command ran %q", got)
		}
		if !guarded {
			p.Expect(0, "s=applied", append(args, "--retry-unknown")...)
		}
		p.Expect(0, "s=unchanged", args...)
		if out, _ := p.Run(0, "output", "s", "n"); out != "1\n" {
			t.Errorf("the output is %q", out)
		}
	}
}

// Two checkouts share a ledger and its locks, which outlive a killed corbel for
// as long as its command does.
func TestSharedLedger(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t)
	one, other := newProject(t, slowCommand), newProject(t, slowCommand)
	key, _ := one.Run(0, "secret", "keygen")
	one.Env = append(one.Env, "CORBEL_DATABASE_URL="+url, "CORBEL_KEY="+key)
	other.Env = append(other.Env, "CORBEL_DATABASE_URL="+url)
	cmd, _ := one.started(nil, "apply", "--yes")
	if _, stderr := other.Run(1, "plan"); !strings.Contains(stderr, strings.Fields(key)[3]) || strings.Contains(stderr, pgtest.Password) {
		t.Errorf("with no key, corbel says %q", stderr)
	}
	other.Env = append(other.Env, "CORBEL_KEY="+key)
	one.signalGroup(cmd, syscall.SIGKILL)
	one.ended(cmd, -1)
	if r := other.Expect(1, "s=failed", "plan").Stacks[0]; !strings.Contains(r.Error, fmt.Sprintf("(pid %d)", cmd.Process.Pid)) {
		t.Errorf("the other checkout is told %q", r.Error)
	}
	one.Write("go", "")
	other.Write("go", "")
	other.Expect(1, "s=held", "apply", "--yes", "--lock-timeout", "2m")
	other.Expect(0, "s=applied", "apply", "--yes", "--retry-unknown")
	one.Expect(0, "s=skipped", "plan", "--changed")
}
