package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/suggest"
)

// Tasks lists a stack's tasks.
func (r *Runner) Tasks(a addr.Stack) ([]eval.Task, error) {
	tasks, diags := r.Project.Tasks(r.Project.Node(a), "", nil, cty.DynamicVal, eval.Offline)
	if diags.HasErrors() {
		return nil, diags
	}
	return tasks, nil
}

// RunTask runs a task with more arguments. It takes no lock: a task may be a
// tunnel or a console that stays open for hours. Its output is scrubbed unless
// interactive is set, which hands it the terminal.
func (r *Runner) RunTask(
	ctx context.Context, a addr.Stack, name string, args []string, term Terminal, interactive bool,
) error {
	tasks, err := r.Tasks(a)
	if err != nil {
		return err
	}
	var names []string
	for _, task := range tasks {
		names = append(names, task.Name)
	}
	if !slices.Contains(names, name) {
		return fmt.Errorf("%s has no task %q.%s", a, name, suggest.OrList(name, names, "tasks"))
	}
	rd := newReader(r)
	p, err := r.loadAlone(ctx, rd, a)
	if err != nil {
		return err
	}
	own, unread := rd.read(ctx, a)
	if unread != nil && !errors.Is(unread, engine.ErrNotApplied) {
		return unread
	}
	outputs := func(upstream addr.Stack) cty.Value {
		v, err := rd.read(ctx, upstream)
		if err != nil {
			unread, v = err, cty.DynamicVal
		}
		return v
	}
	env, err := commandEnv(p.session, own)
	if err != nil {
		return err
	}
	tasks, diags := r.Project.Tasks(p.node, name, outputs, outputs(a), eval.Full)
	if diags.HasErrors() {
		return diags
	}
	if tasks[0].Command == nil {
		return fmt.Errorf("the task's command is not known: %w", unread)
	}
	cmd := p.Stack.Command(append(tasks[0].Command, args...), tasks[0].Dir)
	cmd.Env = env
	p.session.Proc.Guard = r.scratch
	return r.attach(ctx, p.session, cmd, term, interactive)
}

func (r *Runner) attach(
	ctx context.Context, s *engine.Session, cmd proc.Command, term Terminal, interactive bool,
) error {
	if interactive {
		return s.Proc.Attach(ctx, cmd, term.Stdin, term.Stdout, term.Stderr)
	}
	scrubbed := func(w io.Writer) io.WriteCloser {
		return s.Lines(func(line string) { _, _ = io.WriteString(w, r.secrets().Scrub(line)+"\n") })
	}
	stdout, stderr := scrubbed(term.Stdout), scrubbed(term.Stderr)
	defer stdout.Close()
	defer stderr.Close()
	return s.Proc.Attach(ctx, cmd, term.Stdin, stdout, stderr)
}
