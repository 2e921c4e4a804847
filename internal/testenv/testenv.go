// Package testenv finds the real tools that tests drive and keeps them on
// loopback. It installs nothing: scripts/tools does that.
package testenv

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Tool returns the path of a program on PATH. Without it the test is left out,
// as by LeaveOut. Under -short, which `make quick` sets, the test is skipped
// whether or not the program is there.
func Tool(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skipf("needs %s, and -short runs no outside tool", name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		LeaveOut(t, "needs "+name)
	}
	return path
}

// LeaveOut skips a test that this machine cannot run, and notes it in the file
// $CORBEL_TEST_LEFT_OUT for `make test` to list. In CI it fails the test.
func LeaveOut(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI runs every test, but this one %s", reason)
	}
	if path := os.Getenv("CORBEL_TEST_LEFT_OUT"); path != "" {
		dir, _ := os.Getwd()
		line := fmt.Sprintf("%s %s: %s\n", filepath.Base(dir), t.Name(), reason)
		if err := appendFile(path, line); err != nil {
			t.Fatal(err)
		}
	}
	t.Skip(reason)
}

func appendFile(path, text string) error {
	f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(text)
	return err
}

// Loopback returns a whole environment, as NAME=VALUE, in which no tool reaches
// past this machine: an empty home, dummy cloud keys, no update checks, and
// providers from $CORBEL_TEST_PROVIDERS alone.
func Loopback(t testing.TB) []string {
	t.Helper()
	env, err := LoopbackIn(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return env
}

// LoopbackIn is Loopback outside a test, with an empty folder as the home.
func LoopbackIn(home string) ([]string, error) {
	mirror := cmp.Or(os.Getenv("CORBEL_TEST_PROVIDERS"), filepath.Join(home, "providers"))
	cliConfig := filepath.Join(home, "offline.tfrc")
	text := fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror)
	err := errors.Join(os.MkdirAll(mirror, 0o700), os.WriteFile(cliConfig, []byte(text), 0o600))
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=testing",
		"AWS_SECRET_ACCESS_KEY=testing",
		"AWS_ENDPOINT_URL=http://127.0.0.1:1",
		"CHECKPOINT_DISABLE=1",
		"PULUMI_SKIP_UPDATE_CHECK=true",
		"PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true",
		"PULUMI_DISABLE_REGISTRY_RESOLVE=true",
		"SOPS_DISABLE_VERSION_CHECK=true",
		"TF_CLI_CONFIG_FILE=" + cliConfig,
	}, err
}

// WriteFile writes a file, making its folder if need be. Text that starts with #! is made executable.
func WriteFile(path, text string) error {
	mode := os.FileMode(0o644)
	if strings.HasPrefix(text, "#!") {
		mode = 0o755
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode))
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(t testing.TB) int {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

// Eventually waits for a condition, and ends the test if that takes minutes.
// Call it from the test's own goroutine.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}
