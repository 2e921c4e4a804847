package e2e

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/corbel-iac/corbel/internal/ssh/sshtest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

func startSSHD(t testing.TB) *sshtest.Server {
	return sshtest.Start(t, sshtest.Options{Addresses: []string{"127.0.0.1", "127.0.0.2", "127.0.0.3", "127.0.0.4"}})
}

func sshSays(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestSSHScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, "ssh", "SSH_CONFIG="+startSSHD(t).Config, fmt.Sprint("CLOSED_PORT=", testenv.FreePort(t)))
}

// TestSSHCommandRunsOnce ends a run in each way while its command is running.
func TestSSHCommandRunsOnce(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"cut", "kill", "interrupt"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			server := startSSHD(t)
			proxy := sshtest.NewProxy(t, server)
			p := newProject(t, fmt.Sprintf(`-- hold --
-- corbel.hcl --
project "p" {}
stack "ssh" "s" {
  hosts      = { web = "127.0.0.1:%d" }
  ssh_config = %q
  step "before" { run = "printf b >>${project.root}/counter" }
  step "once" {
    run = "cd ${project.root}; echo $$ >pid; printf x >>counter; while [ -e hold ]; do sleep 0.05; done"
  }
}
`, proxy.Port, server.Config))
			proxy.Refuse.Store(1)
			var stdout bytes.Buffer
			cmd := p.Command("apply", "--yes", "--json")
			cmd.Stdout = &stdout
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			testenv.Eventually(t, "the command to start", func() bool { return p.Read("counter") == "bx" })
			switch how {
			case "cut":
				proxy.Cut()
			case "kill":
				_ = cmd.Process.Kill()
			default:
				_ = cmd.Process.Signal(syscall.SIGINT)
			}
			_ = cmd.Wait()
			again := []string{"apply", "--yes"}
			if how == "interrupt" {
				sshSays(t, stdout.String(), `"status":"interrupted"`)
				stat, _ := os.ReadFile("/proc/" + strings.TrimSpace(p.Read("pid")) + "/stat")
				if cmd.ProcessState.ExitCode() != 130 || len(stat) > 0 && !bytes.Contains(stat, []byte(") Z ")) {
					t.Errorf("corbel ended with %v, and left the command as %s", cmd.ProcessState, stat)
				}
			} else {
				if how == "cut" {
					sshSays(t, stdout.String(), `"status":"unknown"`, `step \"once\" on web (`)
				}
				sshSays(t, p.Expect(1, "s=held", again...).Stacks[0].Error, "web/once", "--retry-unknown")
				again = append(again, "--retry-unknown")
			}
			if got := p.Read("counter"); got != "bx" {
				t.Fatalf("the counter is %q", got)
			}
			os.Remove(p.Dir + "/hold")
			p.Expect(0, "s=applied", again...)
			if got := p.Read("counter"); got != "bxx" {
				t.Errorf("after it was run again the counter is %q", got)
			}
		})
	}
}
