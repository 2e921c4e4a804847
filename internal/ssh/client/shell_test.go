package client

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/corbel-iac/corbel/internal/testenv"
)

// TestListenerInEveryShell gives the listener to each program that may be a
// host's /bin/sh.
func TestListenerInEveryShell(t *testing.T) {
	for _, shell := range [][]string{{"dash"}, {"busybox", "sh"}, {"bash", "--posix"}} {
		t.Run(shell[0], func(t *testing.T) {
			program, l := testenv.Tool(t, shell[0]), newListener()
			text := "a 'b' \"c\" $(d) `e` \\n\n\t*é\x01\n"
			command := Command{Script: `printf '%s|' "$V"; cat; exit 4`, Env: map[string]string{"V": text}}
			cmd := exec.Command(program, append(shell[1:], "-c", l.script())...)
			cmd.Stdin = strings.NewReader("a password that nobody asked for\n" + l.line(command.script("END")) + "input")
			out, _ := cmd.Output()
			if _, _, got, _ := l.cut(out, 'O'); string(got) != text+"|input\036END004" {
				t.Errorf("got %q", out)
			}
			shared := Command{Shell: "cat; exit 1", Shared: true}
			cmd = exec.Command(program, append(shell[1:], "-c", l.script())...)
			cmd.Stdin = strings.NewReader(l.line(shared.script("A")) + l.line(shared.script("B")))
			if out, _ := cmd.Output(); !strings.HasSuffix(string(out), ":\036A513\036B513") {
				t.Errorf("two commands in one listener gave %q", out)
			}
			stop := exec.Command(program, append(shell[1:], "-c", "setsid sleep 300 & p=$!; while [ $(cut -d' ' -f5 /proc/$p/stat) != $p ]; do :; done; set -- $p; "+stopScript)...)
			if out, err := stop.CombinedOutput(); err != nil || strings.Contains(string(out), ":") {
				t.Errorf("stopping a command: %v: %s", err, out)
			}
		})
	}
}

func TestEndFilterAtAnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.SampledFrom([]rune("\036EN1x")))
		before, after := text.Draw(t, "before"), text.Draw(t, "after")
		var out bytes.Buffer
		f := &endFilter{token: []byte("\036END"), out: &out}
		for rest := []byte(before + "\036END042" + after); len(rest) > 0; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "chunk")
			f.write(bytes.Clone(rest[:n]))
			rest = rest[n:]
		}
		if out.String() != before+after || !f.ended || f.status != 42 {
			t.Fatalf("got %q, status %d", out.String(), f.status)
		}
	})
}

func TestAskpassAnswersOnlyItsOwnHost(t *testing.T) {
	for prompt, want := range map[string]string{
		"me@web1's password: ": "pw\n", "(me@web1) Password: ": "pw\n",
		"me@web10's password: ": "", "(me@web1.bastion) Password: ": "",
	} {
		cmd := exec.Command("/bin/sh", "-c", askpass, "askpass", prompt)
		cmd.Env = []string{"CORBEL_SSH_LOGIN=@web1", "CORBEL_SSH_PASSWORD=pw"}
		if got, _ := cmd.Output(); string(got) != want {
			t.Errorf("%q is answered with %q", prompt, got)
		}
	}
}

func TestDestinationStaysInTheHomeItNames(t *testing.T) {
	for dest, ok := range map[string]bool{"~/a/../b": true, "~/": true, "../b": true, "~/../b": false, "~/a/../..": false} {
		if err := (Upload{Dest: dest}).Validate(); (err == nil) != ok {
			t.Errorf("%s: %v", dest, err)
		}
	}
}
