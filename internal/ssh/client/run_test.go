package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iac/corbel/internal/ssh/client"
	"github.com/corbel-iac/corbel/internal/ssh/sshtest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// both runs a test of the contract over each transport.
func both(t *testing.T, test func(t *testing.T, transport string)) {
	t.Parallel()
	for _, transport := range []string{client.Native, client.OpenSSH} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			test(t, transport)
		})
	}
}

func newClient(t *testing.T, h client.Host) *client.Client {
	pool := new(client.Pool)
	t.Cleanup(pool.Close)
	return pool.Client(h)
}

type result struct {
	stdout, stderr string
	status         int
}

func run(t *testing.T, c *client.Client, cmd client.Command) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	status, err := c.Run(t.Context(), cmd)
	if err != nil {
		t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), status}
}

func want(t *testing.T, got, want result) {
	t.Helper()
	if got != want {
		t.Errorf("got %.300s, want %.300s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got %v, want an error (%v)", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q does not say %q", err, part)
		}
	}
}

func write(t *testing.T, path, text string, mode os.FileMode) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode)); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func noise(n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return string(data)
}

var awkward = []string{"a b", "it's", `"q"`, "$(echo no)", "`echo no`", "one\ntwo\n", "-n", "--", `back\slash\n`, "*", "", "\t é 日本 \x01\x7f\xff", "!x", "%s"}

func TestCommands(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		server := sshtest.Start(t, sshtest.Options{})
		write(t, server.Dir+"/home/.bashrc", "echo chatter; printf 'Password: ' >&2\n", 0o644)
		proxy := sshtest.NewProxy(t, server)
		h := server.Host(transport)
		h.Port = proxy.Port
		c := newClient(t, h)

		want(t, run(t, c, client.Command{Shell: "printf out; printf err >&2; exit 255"}), result{"out", "err", 255})
		want(t, run(t, c, client.Command{Shell: "cat; printf '\\036'"}), result{"\036", "", 0})
		want(t, run(t, c, client.Command{Argv: append([]string{"printf", "<%s>"}, awkward...)}), result{stdout: "<" + strings.Join(awkward, "><") + ">"})
		text := strings.Join(awkward, "")
		want(t, run(t, c, client.Command{Shell: `printf %s "$V"`, Env: map[string]string{"V": text}}), result{stdout: text})
		want(t, run(t, c, client.Command{Script: "#!/usr/bin/env bash\nread -r x; echo \"${x^^}\"; exit 3", Stdin: strings.NewReader("up\n")}), result{"UP\n", "", 3})
		want(t, run(t, c, client.Command{Shell: "test -t 0 && test -t 1 && echo tty && echo err >&2", TTY: true}), result{stdout: "tty\nerr\n"})
		want(t, run(t, c, client.Command{Shell: "test -t 1 && cat", TTY: true, Stdin: strings.NewReader("typed")}), result{stdout: "typed"})
		want(t, run(t, c, client.Command{Shell: "true", Stdin: strings.NewReader(noise(4 << 20))}), result{})
		big := noise(6 << 20)
		want(t, run(t, c, client.Command{Shell: "head -c 3000000 /dev/zero >&2; cat", Stdin: strings.NewReader(big)}), result{big, string(make([]byte, 3000000)), 0})

		bin := filepath.Dir(write(t, t.TempDir()+"/-l", "#!/bin/sh\necho \"dash $1\"\n", 0o755))
		want(t, run(t, c, client.Command{Argv: []string{"-l", "x"}, Env: map[string]string{"PATH": bin}}), result{stdout: "dash x\n"})
		if got := run(t, c, client.Command{Argv: []string{"no-such-program"}}); got.status != 127 {
			t.Errorf("a missing program gave %+v", got)
		}
		got := run(t, c, client.Command{Shell: `cat /proc/$$/cmdline /proc/$PPID/cmdline`, Env: map[string]string{"TOKEN": "hunter2"}})
		if got.stdout == "" || strings.Contains(got.stdout, "hunter2") {
			t.Errorf("command lines on the host: %q", got.stdout)
		}
		if n := proxy.Accepted.Load(); n != 1 {
			t.Errorf("%d connections, want 1", n)
		}
	})
}

func TestSharedSession(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		server, dir := sshtest.Start(t, sshtest.Options{}), t.TempDir()
		proxy := sshtest.NewProxy(t, server)
		h := server.Host(transport)
		h.Port, h.Retries = proxy.Port, 3
		c := newClient(t, h)
		shared := func(shell string) result { return run(t, c, client.Command{Shell: shell, Shared: true}) }
		session := shared("echo $PPID").stdout
		want(t, run(t, c, client.Command{Shell: "cd /; cat; printf %s $V >&2; exit 255", Env: map[string]string{"V": "v"}, Shared: true}), result{"", "v", 255})
		want(t, run(t, c, client.Command{Argv: append([]string{"printf", "<%s>"}, awkward...), Shared: true}), result{stdout: "<" + strings.Join(awkward, "><") + ">"})
		want(t, shared(`test "$PWD" != / && echo $V$PPID`), result{stdout: session})

		// Stopping a command spares what an earlier one left running.
		write(t, dir+"/hold", "", 0o644)
		shared("while [ -e " + dir + "/hold ]; do sleep 0.1; done & echo $! >" + dir + "/daemon")
		testStop(t, c, client.Command{Shared: true}, "", dir)
		if !running(dir + "/daemon") {
			t.Error("an earlier command's daemon was stopped too")
		}

		// A connection that dies between commands leaves no doubt.
		shared("true")
		proxy.CutAfter.Store(1)
		shared("printf x >>" + dir + "/counter")
		if got := read(dir + "/counter"); got != "x" || proxy.Accepted.Load() != 2 {
			t.Errorf("it ran as %q over %d connections", got, proxy.Accepted.Load())
		}

		bare := newClient(t, sshtest.Start(t, sshtest.Options{Path: busyboxPath(t)}).Host(transport))
		cmd := client.Command{Shell: "echo $PPID; exit 3", Shared: true}
		if a, b := run(t, bare, cmd), run(t, bare, cmd); a == b || a.status != 3 {
			t.Errorf("without setsid: %v, then %v", a, b)
		}
	})
}

func TestDaemonDoesNotHoldTheCommand(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		c := newClient(t, sshtest.Start(t, sshtest.Options{}).Host(transport))
		hold := write(t, t.TempDir()+"/hold", "", 0o644)
		want(t, run(t, c, client.Command{Shell: "while [ -e " + hold + " ]; do sleep 0.1; done & echo started"}), result{stdout: "started\n"})
	})
}

func running(pidFile string) bool {
	stat := read("/proc/" + strings.TrimSpace(read(pidFile)) + "/stat")
	return stat != "" && !strings.Contains(stat, ") Z ")
}

// runInBackground starts a command, and returns a channel that gets its error.
func runInBackground(ctx context.Context, c *client.Client, cmd client.Command) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := c.Run(ctx, cmd)
		ended <- err
	}()
	return ended
}

// testStop cancels a command whose child has left its process group.
func testStop(t *testing.T, c *client.Client, cmd client.Command, prelude, dir string) {
	t.Helper()
	pids := filepath.Join(dir, "pid"+strconv.Itoa(rand.Int()))
	cmd.Shell = prelude + "setsid sleep 300 & echo $! >" + pids + ".child; echo $$ >" + pids + "; wait"
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := runInBackground(ctx, c, cmd)
	testenv.Eventually(t, "the command to start", func() bool { return read(pids) != "" })
	cancel()
	err := <-ended
	if !errors.Is(err, context.Canceled) || errors.Is(err, client.ErrUnknown) {
		t.Errorf("got %v, want a clean stop", err)
	}
	testenv.Eventually(t, "its processes to end", func() bool { return !running(pids) && !running(pids+".child") })
}

func TestStop(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		c := newClient(t, sshtest.Start(t, sshtest.Options{}).Host(transport))
		testStop(t, c, client.Command{}, "", t.TempDir())
		testStop(t, c, client.Command{TTY: true}, "", t.TempDir())
		if transport == client.Native {
			testStop(t, c, client.Command{}, "trap '' TERM; ", t.TempDir())
		}
		_, err := c.Run(t.Context(), client.Command{Shell: "sleep 300", Timeout: 50 * time.Millisecond})
		wantError(t, err, client.ErrTimeout, "after 50ms")
		if errors.Is(err, client.ErrUnknown) {
			t.Error(err)
		}
	})
}

func TestSuccessAfterAStopIsUnknown(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		c := newClient(t, sshtest.Start(t, sshtest.Options{}).Host(transport))
		for _, shared := range []bool{false, true} {
			ready := t.TempDir() + "/ready"
			ctx, cancel := context.WithCancel(t.Context())
			shell := "trap 'exit 0' TERM; echo >" + ready + " x; while :; do sleep 0.05; done"
			ended := runInBackground(ctx, c, client.Command{Shell: shell, Shared: shared})
			testenv.Eventually(t, "the command to start", func() bool { return read(ready) != "" })
			cancel()
			wantError(t, <-ended, client.ErrUnknown, "exited with status 0")
		}
	})
}

func TestRunsOnce(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		server := sshtest.Start(t, sshtest.Options{})
		proxy := sshtest.NewProxy(t, server)
		h := server.Host(transport)
		h.Port, h.Retries = proxy.Port, 3
		c := newClient(t, h)
		counter := t.TempDir() + "/counter"
		count := client.Command{Shell: "printf x >>" + counter}
		ran := func(times int) {
			t.Helper()
			if got := len(read(counter)); got != times {
				t.Fatalf("the command ran %d times, want %d", got, times)
			}
		}

		proxy.Refuse.Store(1)
		run(t, c, count)
		ran(1)

		proxy.CutAfter.Store(1) // as the session is opened
		run(t, c, count)
		ran(2)

		hold := write(t, t.TempDir()+"/hold", "", 0o644)
		held := client.Command{Shell: count.Shell + "; while [ -e " + hold + " ]; do sleep 0.1; done"}
		ended := runInBackground(t.Context(), c, held)
		testenv.Eventually(t, "the command to start", func() bool { return len(read(counter)) == 3 })
		proxy.Cut()
		err := <-ended
		wantError(t, err, client.ErrUnknown, "box", "127.0.0.1:"+strconv.Itoa(proxy.Port))
		ran(3)

		// Half of a long command arrives: none of it may run.
		long := client.Command{Shell: count.Shell + "\n#" + strings.Repeat("x", 100000), OnStart: func(client.Process) error { proxy.CutAfter.Store(70000); return nil }}
		_, err = c.Run(t.Context(), long)
		wantError(t, err, client.ErrUnknown)
		refusal := errors.New("cannot record the intent")
		count.OnStart = func(client.Process) error { return refusal }
		_, err = c.Run(t.Context(), count)
		wantError(t, err, refusal)
		run(t, c, client.Command{Shell: "true"})
		ran(3)
	})
}

func TestKeepaliveFindsADeadNetwork(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		server := sshtest.Start(t, sshtest.Options{})
		proxy := sshtest.NewProxy(t, server)
		h := server.Host(transport)
		h.Port, h.Options = proxy.Port, []client.Option{{Name: "ServerAliveInterval", Value: "1"}, {Name: "ServerAliveCountMax", Value: "2"}}
		_, err := newClient(t, h).Run(t.Context(), client.Command{Shell: "true", OnStart: func(client.Process) error { proxy.Silent.Store(true); return nil }})
		wantError(t, err, client.ErrUnknown, "connection was lost")
	})
}

func TestReboot(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		server := sshtest.Start(t, sshtest.Options{})
		proxy := sshtest.NewProxy(t, server)
		h := server.Host(transport)
		h.Port = proxy.Port
		c := newClient(t, h)
		if id, err := c.BootID(t.Context(), client.Reboot{}); err != nil || id != strings.TrimSpace(read("/proc/sys/kernel/random/boot_id")) {
			t.Errorf("boot id %q, %v", id, err)
		}
		id := write(t, t.TempDir()+"/id", "first", 0o644)
		ended := make(chan error, 1)
		go func() {
			ended <- c.Reboot(t.Context(), client.Reboot{Command: "printf x >>" + id + ".asked", BootID: "cat " + id})
		}()
		testenv.Eventually(t, "the request to reboot", func() bool { return read(id+".asked") != "" })
		proxy.Refuse.Store(1)
		proxy.Cut()
		testenv.Eventually(t, "corbel to try again", func() bool { return proxy.Refuse.Load() == 0 })
		write(t, id, "second", 0o644)
		if err := <-ended; err != nil {
			t.Fatal(err)
		}
		if read(id) != "second" || read(id+".asked") != "x" {
			t.Errorf("it returned with boot id %q after %q", read(id), read(id+".asked"))
		}
		wantError(t, c.Reboot(t.Context(), client.Reboot{Command: "echo not allowed; exit 1", BootID: "cat " + id}), nil, "not allowed")
		ctx, cancel := context.WithCancel(t.Context())
		never := client.Reboot{Command: "true", BootID: "cat " + id, OnStart: func(string) error { time.AfterFunc(time.Second, cancel); return nil }}
		wantError(t, c.Reboot(ctx, never), client.ErrUnknown, "waiting for the reboot")
	})
}

// busyboxPath returns a folder in which busybox is the only program, less some applets.
func busyboxPath(t *testing.T, applets ...string) string {
	busybox, dir := testenv.Tool(t, "busybox"), t.TempDir()
	for _, applet := range append(applets, "cat", "ls", "mkdir", "rm", "mv", "chmod", "chown", "sleep") {
		if err := os.Symlink(busybox, filepath.Join(dir, applet)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
