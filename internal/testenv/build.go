package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// WithCorbel builds corbel, puts its folder first on PATH, and calls run with
// its path. It is for a TestMain, and returns the status to exit with.
func WithCorbel(run func(program string) int) int {
	dir, err := os.MkdirTemp("", "corbel-test-")
	program := filepath.Join(dir, "corbel")
	if err == nil {
		defer os.RemoveAll(dir)
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "github.com/corbel-iac/corbel/cmd/corbel")
		build.Stderr = os.Stderr
		err = errors.Join(build.Run(), os.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH")))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "building corbel:", err)
		return 1
	}
	return run(program)
}
