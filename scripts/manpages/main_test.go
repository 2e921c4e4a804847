package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/cli"
)

func TestPagesAndCompletions(t *testing.T) {
	dir := t.TempDir()
	if err := write(cli.Tree(), dir, "1.2.3"); err != nil {
		t.Fatal(err)
	}
	for name, parts := range map[string][]string{
		"man/corbel.1":            {`"corbel 1.2.3"`, `\fBcorbel\-apply\fR(1)`, `\fB\-C, \-\-chdir\fR \fIDIR\fR`},
		"man/corbel-apply.1":      {`\-\-yes\fR`, "OPTIONS OF EVERY COMMAND"},
		"man/corbel-state-pull.1": {`\fBcorbel state pull\fR ADDRESS`, `\fBcorbel\-state\fR(1)`},
		"completions/corbel.bash": {"__start_corbel"},
		"completions/_corbel":     {"#compdef corbel"},
		"completions/corbel.fish": {"complete -c corbel"},
	} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		for _, part := range parts {
			if !strings.Contains(string(data), part) {
				t.Errorf("%s lacks %s (%v)", name, part, err)
			}
		}
	}
}

func TestTextIsNeverARequest(t *testing.T) {
	if got, want := text(".so a\n'b\\n\n.c"), `\&.so a`+"\n"+`\(aqb\en`+"\n"+`\&.c`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
