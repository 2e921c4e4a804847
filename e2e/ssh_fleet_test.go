package e2e

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/testenv"
)

func TestFleetExample(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	server, p := startSSHD(t), newExample(t, "fleet")
	p.Env = append(p.Env, "FLEET_SSH_CONFIG="+server.Config)
	p.Expect(0, "machines=changes server=deferred agents=deferred", "plan")
	stdout, stderr := p.Run(0, "apply", "--yes", "--verbose")
	token, _ := os.ReadFile(server.Dir + "/home/fleet/server/token")
	for _, agent := range []string{"agent1", "agent2"} {
		if got, _ := os.ReadFile(server.Dir + "/home/fleet/" + agent + "/token"); len(token) != 33 || !bytes.Equal(got, token) {
			t.Fatalf("%s has the token %q, and the server %q", agent, got, token)
		}
	}
	secret := strings.TrimSpace(string(token))
	sshSays(t, stdout+stderr, "[agent2] joined 127.0.0.1 with the token (sensitive)")
	if found, err := findSecret(p.Dir, secret); err != nil || found != nil || strings.Contains(stdout+stderr, secret) {
		t.Errorf("the token was shown, or is in %v (%v)", found, err)
	}
	if n := strings.Count(server.Log(), "Accepted publickey"); n != 3 {
		t.Errorf("%d logins to 3 hosts", n)
	}
	stdout, _ = p.Run(0, "output", "agents", "status")
	sshSays(t, stdout, "agent1", "member of 127.0.0.1")
	p.Expect(0, "machines=unchanged server=unchanged agents=unchanged", "apply", "--yes")

	p.Env = append(p.Env, "FLEET_HOSTS=127.0.0.1,127.0.0.2,127.0.0.3,127.0.0.4")
	summary := p.Expect(0, "machines=applied server=unchanged agents=applied", "apply", "--yes")
	for _, stack := range summary.Stacks {
		for _, change := range stack.Changes {
			if !strings.Contains(change.Address, "agent3") {
				t.Errorf("adding a host changed %s", change.Address)
			}
		}
	}
	p.Expect(0, "machines=destroyed server=destroyed agents=destroyed", "destroy", "--yes")
	if left, _ := os.ReadDir(server.Dir + "/home/fleet"); len(left) > 0 {
		t.Errorf("the destroy left %v", left)
	}
}
