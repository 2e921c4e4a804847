package run

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// hookRun is one event, with what its hooks are given.
type hookRun struct {
	event   string
	plan    *event.Plan
	outputs cty.Value
	failure string
}

type hookError struct {
	name, event string
	err         error
}

func (e *hookError) Error() string {
	return fmt.Sprintf("hook %q (%s): %v", e.name, e.event, e.err)
}
func (e *hookError) Unwrap() error { return e.err }

// hookEvents returns the events around the apply of a plan, in order.
func hookEvents(p *plan.Plan) (before, after []string) {
	switch {
	case p.Mode == plan.Destroy:
		return []string{"before_destroy"}, []string{"after_destroy"}
	case p.Exists:
		return []string{"before_apply", "before_update"}, []string{"after_update", "after_apply"}
	}
	return []string{"before_apply", "before_create"}, []string{"after_create", "after_apply"}
}

// withHooks returns those of the events that the stack has a hook for.
func (t *turn) withHooks(events []string) (kept []string) {
	for _, event := range events {
		if slices.ContainsFunc(t.p.Stack.Hooks, func(h engine.Hook) bool { return slices.Contains(h.On, event) }) {
			kept = append(kept, event)
		}
	}
	return kept
}

// hooks runs the hooks of one event, in the order written, until one fails.
func (t *turn) hooks(ctx context.Context, h hookRun) (ran bool, err error) {
	if len(t.withHooks([]string{h.event})) == 0 {
		return false, nil
	}
	st, s := t.p.Stack, t.p.session
	hooks := st.Hooks
	if h.outputs != cty.NilVal {
		evaluated, diags := t.Project.Hooks(t.m.node, t.p.seen.lookup, h.outputs)
		if diags.HasErrors() {
			return false, diags
		}
		hooks = evaluated
	}
	env, err := commandEnv(s, h.outputs)
	if err != nil {
		return false, err
	}
	env = append(env, "CORBEL_EVENT="+h.event, "CORBEL_ERROR="+h.failure)
	if h.plan != nil {
		data, err := json.Marshal(h.plan)
		if err != nil {
			return false, err
		}
		path, err := s.WriteTemp("hook-plan.json", data)
		if err != nil {
			return false, err
		}
		env = append(env, "CORBEL_PLAN="+path)
	}
	for _, hook := range hooks {
		if !slices.Contains(hook.On, h.event) {
			continue
		}
		s.Log.Debug(fmt.Sprintf("hook %q (%s)", hook.Name, h.event))
		cmd := st.Command(hook.Command, hook.Dir)
		cmd.Env, cmd.Stdout, cmd.Stderr = env, s.Log.Stdout, s.Log.Stderr
		if err := limited(ctx, st, func(ctx context.Context) error { return s.Proc.Run(ctx, cmd) }); err != nil {
			return true, &hookError{hook.Name, h.event, err}
		}
	}
	return true, nil
}

// failureHooks cannot make matters worse: their own failure is only a warning.
func (t *turn) failureHooks(ctx context.Context, cause error) {
	const maxVariableBytes = 16 << 10
	// A tool may have printed NUL, which no variable can hold.
	text := strings.ReplaceAll(t.secrets().Scrub(Message(cause)), "\x00", " ")
	if _, err := t.hooks(ctx, hookRun{event: "failure", failure: text[:min(len(text), maxVariableBytes)]}); err != nil {
		t.p.session.Log.Warn(Message(err))
	}
}

// commandEnv gives a hook or task the stack's address, inputs and outputs.
func commandEnv(s *engine.Session, outputs cty.Value) ([]string, error) {
	env := []string{"CORBEL_STACK=" + s.Stack.Address.String()}
	for variable, v := range map[string]cty.Value{"CORBEL_INPUTS": s.Stack.Setting("inputs"), "CORBEL_OUTPUTS": outputs} {
		if v == cty.NilVal || v.IsNull() {
			v = cty.EmptyObjectVal
		}
		data, err := value.JSON(v)
		if err != nil {
			return nil, err
		}
		path, err := s.WriteTemp(variable+".json", data)
		if err != nil {
			return nil, err
		}
		env = append(env, variable+"="+path)
	}
	return env, nil
}
