package suggest

import (
	"strings"
	"testing"
)

func TestNear(t *testing.T) {
	names := []string{"inputs", "timeout", "check", "enabled", "net", "prod/network", "staging/network", "id"}
	for given, want := range map[string]string{
		"inptus": "inputs", "nte": "net", "Check": "check", "network": "prod/network staging/network",
		"x": "", "unrelated": "", "": "",
	} {
		if got := strings.Join(Near(given, names), " "); got != want {
			t.Errorf("Near(%q) = %q, want %q", given, got, want)
		}
	}
}
