// Package e2e runs the real corbel binary against the real tools.
package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/testenv/clitest"
)

// corbel is the binary under test. Its folder is first on PATH.
var corbel string

func TestMain(m *testing.M) {
	// Under nohup corbel would inherit the ignoring, and rightly keep it. A signal
	// that is handled here is at its default there.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	os.Exit(testenv.WithCorbel(func(program string) int {
		corbel = program
		return m.Run()
	}))
}

// project adds the helpers that start and stop corbel, which only this package needs.
type project struct{ *clitest.Project }

// newProject makes a project from files in txtar form. $WORK is its folder.
func newProject(t *testing.T, files string) *project {
	t.Helper()
	p := &project{clitest.New(t, corbel)}
	p.Setenv("WORK=" + p.Dir)
	for _, f := range txtar.Parse([]byte(files)).Files {
		p.Write(f.Name, string(f.Data))
	}
	return p
}

// newExample copies one of the examples.
func newExample(t *testing.T, name string) *project {
	t.Helper()
	p := newProject(t, "")
	testenv.CopyExample(t, "../examples/"+name, p.Dir)
	return p
}

// findSecret returns the files under dir that hold the text, other than the
// tools' own state.
func findSecret(dir, text string) (found []string, err error) {
	err = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && strings.HasSuffix(path, filepath.Join(".corbel", "state")) {
			return filepath.SkipDir
		} else if err != nil || !d.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(text)) {
			found = append(found, path)
		}
		return err
	})
	return found, err
}
