package proc

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func runner() *Runner {
	return &Runner{Env: []string{"PATH=" + os.Getenv("PATH")}, Repeats: &Repeats{}}
}

// The command goes on only once its first line has been seen.
func TestOutputStreamsWhileTheChildRuns(t *testing.T) {
	dir := t.TempDir()
	var lines []string
	err := runner().Run(t.Context(), Command{
		Argv: []string{"sh", "-c", "cat; for i in $(seq 600); do test -e seen && break; sleep 0.1; done; ls; printf 'no end' >&2; exit 3"},
		Dir:  dir, Stdin: []byte("first\r\n"),
		Stdout: func(line string) {
			lines = append(lines, line)
			_ = os.WriteFile(filepath.Join(dir, "seen"), nil, 0o600)
		},
	})
	if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Error() != "sh exited with status 3: no end" || strings.Join(lines, " ") != "first seen" {
		t.Errorf("got %q and %v", lines, err)
	}
}

func TestOneLongLineComesInPieces(t *testing.T) {
	total, longest := 0, 0
	err := runner().Run(t.Context(), Command{
		Argv:   []string{"sh", "-c", `head -c 20000000 /dev/zero | tr '\0' x`},
		Stdout: func(line string) { total, longest = total+len(line), max(longest, len(line)) },
	})
	if err != nil || total != 20_000_000 || longest > 128<<10 {
		t.Errorf("%d bytes came in pieces of up to %d, %v", total, longest, err)
	}
}

func TestThirdInterruptKills(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r := runner()
	err := r.Run(ctx, Command{
		Argv: []string{"sh", "-c", "trap 'echo interrupted' INT; echo ready; for i in $(seq 600); do sleep 0.1; done"},
		Stdout: func(line string) {
			cancel()
			if line == "interrupted" {
				r.Repeats.Raise()
			}
		},
	})
	if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Signal != 9 {
		t.Errorf("got %v", err)
	}
}

func TestWhatCannotStartIsNoExit(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(dir+"/plain", nil, 0o644), os.WriteFile(dir+"/crlf", []byte("#!/bin/sh\r\n"), 0o755)); err != nil {
		t.Fatal(err)
	}
	for program, want := range map[string]string{"./plain": "chmod +x", "./crlf": "LF line ends", "echo hi": "its own element", "no-such-program": "on PATH"} {
		err := runner().Run(t.Context(), Command{Argv: []string{program}, Dir: dir})
		if _, exited := errors.AsType[*ExitError](err); err == nil || exited || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", program, err, want)
		}
	}
}
