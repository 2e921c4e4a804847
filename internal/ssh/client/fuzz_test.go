package client

import (
	"strings"
	"testing"
)

// FuzzKnownHosts requires that no line is trusted for a host that it cannot name.
func FuzzKnownHosts(f *testing.F) {
	const key = " ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB\n"
	f.Add("web,!db" + key + "@cert-authority *.example" + key + "# note\n@revoked [web]:2222" + key)
	f.Add("|1|c2FsdA==|aGFzaA==" + key + "w?b" + key)
	f.Fuzz(func(t *testing.T, text string) {
		if keys := keysFor("web", "f", text); len(keys) > 0 && !strings.Contains(strings.ToLower(text), "web") && !strings.ContainsAny(text, "*?|") {
			t.Errorf("found %v", keys)
		}
	})
}
