package ssh

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/abridge"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/ssh/client"
	"github.com/corbel-iac/corbel/internal/value"
)

const payloadVersion = 1

// payload is what a plan allows its apply to do.
type payload struct {
	Version int                 `json:"version"`
	Hosts   map[string]approval `json:"hosts"`
}

type approval struct {
	// Fresh is true if the host was planned as a new one.
	Fresh bool `json:"fresh,omitempty"`
	// Steps are those that the plan lists.
	Steps []string `json:"steps,omitempty"`
	// Retry lists, by the ID of their start, the commands of unknown outcome that may run again.
	Retry []string `json:"retry,omitempty"`
}

// forecast is what one host adds to a plan.
type forecast struct {
	approval
	changes []plan.Change
	// unknown holds the steps whose output only the apply will tell.
	unknown map[string]bool
	held    []string
	notes   []string
	// refused holds each become that failed, so that a wrong password is tried once.
	refused map[client.Become]error
	err     error
}

// Plan connects to every host, and runs there only guards, reads and checksums.
func (e *Engine) Plan(ctx context.Context, s *engine.Session, req engine.Request) (*plan.Plan, error) {
	f, m, turns, err := e.begin(ctx, s, req.Mode)
	if err != nil {
		return nil, err
	}
	for _, warning := range f.warnings {
		s.Log.Warn(warning)
	}
	forecasts := make([]forecast, len(turns))
	f.rollout.each(len(turns), func(i int) { forecasts[i] = turns[i].plan(ctx, req.RetryUnknown) })
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	p := &plan.Plan{
		Mode:    req.Mode,
		Exists:  m.Applied || len(m.Hosts) > 0,
		Pending: m.Applied == (req.Mode == plan.Destroy),
	}
	if m.Applied {
		p.PriorOutputs = value.Store(m.outputs())
	}
	allowed := payload{Version: payloadVersion, Hosts: map[string]approval{}}
	records := map[string]*hostRecord{}
	unknown := map[string]map[string]bool{}
	var failures []error
	var held []string
	for i, t := range turns {
		fc := forecasts[i]
		allowed.Hosts[t.Name] = fc.approval
		p.Changes = append(p.Changes, fc.changes...)
		p.Notes = append(p.Notes, fc.notes...)
		if !t.leaving {
			records[t.Name] = t.record
			unknown[t.Name] = fc.unknown
			p.Pending = p.Pending || !sameRecord(t.before, t.record)
		} else if req.Mode == plan.Apply && len(fc.Steps) > 0 {
			// As a delete, a teardown is seen by protect and by policies.
			p.Changes = append(p.Changes, plan.Change{
				Address: t.Name,
				Type:    "ssh_host",
				Action:  plan.Delete,
				Reason:  "it has left the stack, and gets its on_destroy steps",
			})
		}
		held = append(held, fc.held...)
		if fc.err != nil {
			failures = append(failures, fc.err)
			p.Pending = true
			p.Notes = append(p.Notes, "the apply will try again: "+fc.err.Error())
		}
	}
	if len(failures) > f.rollout.maxFailures {
		return nil, abridge.Errors(failures, maxErrorsShown)
	}
	if held != nil {
		p.Hold = strings.Join(held, "; ") + ", so corbel will not run it again by itself. Find out what it did, then pass --retry-unknown to run it, or give the step a creates or unless that can tell"
	}
	outputNamesChange := req.Mode == plan.Apply && !slices.Equal(m.Vacant, f.vacant(req.Mode))
	p.Pending = (p.Pending || outputNamesChange) && len(p.Changes) == 0
	p.Outputs = value.Store(outputsOf(records, unknown, f.vacant(req.Mode)))
	p.Payload, err = json.Marshal(allowed)
	return p, err
}

// begin decodes the settings, loads the memory, and sets up the work for each host.
func (e *Engine) begin(ctx context.Context, s *engine.Session, mode plan.Mode) (*fleet, *memory, []*turn, error) {
	f, err := e.decode(s)
	if err != nil {
		return nil, nil, nil, err
	}
	m, err := load(ctx, s)
	if err != nil {
		return nil, nil, nil, err
	}
	hosts, err := f.itinerary(m, mode)
	return f, m, f.turns(hosts, m), err
}

// maxErrorsShown keeps the error of a large fleet readable.
const maxErrorsShown = 10

func (t *turn) plan(ctx context.Context, retry bool) forecast {
	fc := forecast{unknown: map[string]bool{}, refused: map[client.Become]error{}}
	defer t.client.Release()
	fc.err = t.arrive(ctx)
	fc.Fresh = t.fresh != ""
	for _, s := range t.todo() {
		running := t.record.Steps[s.Name].Running
		if running != nil && retry {
			fc.Retry = append(fc.Retry, running.ID)
		}
		change, err := t.planStep(ctx, s, &fc, retry)
		if held, ok := errors.AsType[*heldError](err); ok {
			fc.held = append(fc.held, held.Error())
			err = nil
		}
		if errors.Is(err, client.ErrBecome) {
			fc.refused[*s.command.Become] = err
		}
		if err != nil {
			// What an earlier step installs or creates may be what this one lacks.
			if t.changed == 0 && fc.err == nil {
				fc.err = t.stepError(s, err)
			}
			change = t.change(s, "it cannot be checked until the apply")
			if running != nil && !retry {
				fc.held = append(fc.held, (&heldError{address: t.address(s)}).Error())
			}
		}
		if change == nil {
			if running != nil {
				fc.notes = append(fc.notes, t.address(s)+", whose outcome was unknown, is found to be done; what it printed was lost")
			}
			// This step may still run: an earlier one may change what its guard finds, or
			// what the guard finds of a step that it follows.
			fc.unknown[s.Name] = fc.unknown[s.Name] || t.changed > 0 && (s.guarded() || s.OnChange != nil)
			continue
		}
		t.starting(s)
		if s.action != doRead || err != nil {
			fc.unknown[s.Name] = true
			t.changed++
		}
		fc.changes = append(fc.changes, *change)
		fc.Steps = append(fc.Steps, s.Name)
	}
	if t.leaving && len(fc.changes) == 0 {
		reason := cmp.Or(t.gone, "it has no on_destroy step to run")
		fc.changes = []plan.Change{{Address: t.Name, Type: "ssh_host", Action: plan.Forget, Reason: reason}}
	}
	return fc
}

func (t *turn) stepError(s *step, err error) error {
	if strings.HasPrefix(err.Error(), t.Name+" (") {
		return fmt.Errorf("step %q on %w", s.Name, err)
	}
	return fmt.Errorf("step %q on %s: %w", s.Name, t.Name, err)
}

var errUnreachable = errors.New("the host could not be checked")

// planStep returns the step's change, or nil.
func (t *turn) planStep(ctx context.Context, s *step, fc *forecast, retry bool) (*plan.Change, error) {
	needsHost := s.guarded() || !s.isCommand() || t.record.Steps[s.Name].Running != nil
	if fc.err != nil && needsHost {
		return nil, errUnreachable
	}
	if b := s.command.Become; b != nil && needsHost && fc.refused[*b] != nil {
		return nil, fc.refused[*b]
	}
	why, err := t.why(ctx, s, retry)
	if why == "" {
		return nil, err
	}
	change := t.change(s, why)
	if s.isCommand() {
		return change, err
	}
	ctx, cancel := s.limit(ctx)
	defer cancel()
	exists, differs := false, false
	change.Reason = ""
	switch s.action {
	case doRead:
		old, text := t.record.Steps[s.Name], ""
		text, differs, err = t.read(ctx, s)
		if err != nil {
			return nil, err
		}
		t.succeeded(s, &text)
		now := t.record.Steps[s.Name].value()
		fc.unknown[s.Name] = t.changed > 0
		if t.changed > 0 {
			now = cty.UnknownVal(cty.String).WithSameMarks(now)
		}
		change.After = value.Store(cty.ObjectVal(map[string]cty.Value{"value": now}))
		exists = old.Value != nil
		if exists {
			change.Before = value.Store(cty.ObjectVal(map[string]cty.Value{"value": old.value()}))
		}
	case doFetch:
		exists, differs, err = t.compareFetch(ctx, s)
	case doUpload:
		u, err := t.upload(s)
		if err != nil {
			return nil, err
		}
		differences, err := t.client.Compare(ctx, u)
		differs = len(differences) > 0
		if err != nil {
			return nil, err
		}
		if differs {
			before, after := t.describeUpload(ctx, s, u, differences)
			change.Before, change.After = value.Store(before), value.Store(after)
			exists = before != cty.NilVal
		}
	}
	if !differs && err == nil && s.action != doRead {
		t.succeeded(s, nil)
	}
	if !differs || err != nil {
		return nil, err
	}
	if !exists {
		change.Action = plan.Create
	}
	return change, nil
}

// limit applies the timeout of a transfer. A command keeps its own.
func (s *step) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.Timeout == 0 || s.Upload == nil && s.Fetch == nil {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, s.Timeout, fmt.Errorf("timed out after %s", s.Timeout))
}

// change describes a step as far as its settings do.
func (t *turn) change(s *step, why string) *plan.Change {
	c := &plan.Change{
		Address: t.address(s),
		Type:    "ssh_" + strings.TrimSuffix(s.action, "_file"),
		Action:  plan.Update,
		Reason:  why,
	}
	switch s.action {
	case doUpload:
		c.After = value.Store(cty.ObjectVal(map[string]cty.Value{"dest": cty.StringVal(s.Upload.Dest)}))
	case doFetch:
		c.After = value.Store(cty.ObjectVal(map[string]cty.Value{
			"source": cty.StringVal(s.Fetch.Source),
			"dest":   cty.StringVal(s.Fetch.Dest.Display()),
		}))
	case doRead:
		if t.record.Steps[s.Name].Value == nil {
			c.Action = plan.Create
		}
		c.After = value.Store(cty.ObjectVal(map[string]cty.Value{"value": cty.UnknownVal(cty.String)}))
	default:
		fields := value.Fields(s.definition())
		for _, name := range []string{"env", "stdin"} {
			if v, ok := fields[name]; ok && s.Sensitive {
				fields[name] = v.Mark(value.Sensitive)
			}
		}
		c.Action, c.After = plan.Run, value.Store(cty.ObjectVal(fields))
	}
	return c
}
