// Command demo is `make demo-all`: it runs a copy of examples/everything against
// services that it starts on loopback, and stops them however it ends.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/testenv/services"
)

var tour = []string{
	"corbel plan",
	"corbel apply --yes",
	"corbel plan --detailed-exitcode",
	"corbel apply --yes --var release=v2",
	"corbel output smoke",
	"corbel output service",
	"corbel destroy --yes",
}

func main() {
	shell := flag.Bool("shell", false, "open a shell in the example, in place of the tour")
	flag.Parse()
	if err := demo(*shell); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func demo(shell bool) error {
	stopped, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer release()
	home, err := os.MkdirTemp("", "corbel-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	project := filepath.Join(home, "everything")
	env, err := testenv.LoopbackIn(home)
	err = errors.Join(err,
		os.CopyFS(project, os.DirFS("examples/everything")),
		os.RemoveAll(filepath.Join(project, ".corbel")))
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "Starting moto, sshd and Kubernetes on loopback.")
	running, err := services.Launch(env)
	if err != nil {
		return err
	}
	defer running.Stop()
	env = proc.MergeEnv(env, running.Env())
	env = proc.MergeEnv(env, []string{"TERM=" + os.Getenv("TERM"), "KUBECONFIG=" + running.Cluster.KubeconfigFile})

	run := func(argv ...string) error {
		cmd := exec.CommandContext(stopped, argv[0], argv[1:]...)
		cmd.Dir = project
		cmd.Env = env
		cmd.Stdin = os.Stdin
		cmd.Stdout = os.Stdout
		cmd.Stderr = os.Stderr
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGHUP) }
		return cmd.Run()
	}
	if shell {
		fmt.Fprintln(os.Stderr, "Try `corbel plan`. Leaving this shell stops the services.")
		err := run(cmp.Or(os.Getenv("SHELL"), "sh"))
		if _, ended := errors.AsType[*exec.ExitError](err); ended {
			return nil // the status is that of the user's last command
		}
		return err
	}
	for _, line := range tour {
		fmt.Fprintf(os.Stderr, "\n$ %s\n", line)
		if err := run(strings.Fields(line)...); err != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
	}
	return nil
}
