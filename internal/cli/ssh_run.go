package cli

import (
	"bytes"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/ssh/client"
	"github.com/corbel-iac/corbel/internal/ssh/inventory"
	"github.com/corbel-iac/corbel/internal/view"
)

// sshRun is one command for many hosts.
type sshRun struct {
	command client.Command
	// input, if not nil, goes to every host.
	input    []byte
	parallel int
	view     *view.SSH
	pool     client.Pool
}

func (r *sshRun) onAll(ctx context.Context, hosts []inventory.Access) []view.SSHResult {
	defer r.pool.Close()
	for _, h := range hosts {
		r.view.View.Secrets.Add(h.Host.Credentials.Password)
		r.view.View.Secrets.Add(h.Become.Password)
	}
	results := make([]view.SSHResult, len(hosts))
	var group errgroup.Group
	group.SetLimit(r.parallel)
	for i, h := range hosts {
		group.Go(func() error {
			results[i] = r.on(ctx, h)
			return nil
		})
	}
	_ = group.Wait() // each host's error is in its result
	return results
}

func (r *sshRun) on(ctx context.Context, h inventory.Access) view.SSHResult {
	name, cmd := h.Host.Name, r.command
	lines := func(stderr bool) *secret.Lines {
		return &secret.Lines{Secrets: r.view.View.Secrets, Emit: func(line string) { r.view.Line(name, stderr, line) }}
	}
	stdout, stderr := lines(false), lines(true)
	defer stdout.Close()
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if r.input != nil {
		cmd.Stdin = bytes.NewReader(r.input)
	}
	if h.Becomes {
		cmd.Become = &h.Become
	}
	conn := r.pool.Client(h.Host)
	conn.OnRetry = func(err error, wait time.Duration) {
		r.view.Note(name + ": " + err.Error() + "; trying again in " + wait.Round(100*time.Millisecond).String())
	}
	status, err := conn.Run(ctx, cmd)
	result := view.SSHResult{Host: name, Status: "failed"}
	switch {
	case err == nil && status == 0:
		result.Status = "ok"
	case errors.Is(err, client.ErrUnknown):
		result.Status = "unknown"
	case err != nil && ctx.Err() != nil:
		result.Status = "interrupted"
	}
	if err != nil {
		result.Error = err.Error()
	} else {
		result.ExitStatus = &status
	}
	return result
}
