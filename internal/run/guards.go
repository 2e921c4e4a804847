package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
)

const maxListed = 10

// listed joins the first few of some texts.
func listed(texts []string, separator string) string {
	if len(texts) <= maxListed {
		return strings.Join(texts, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(texts[:maxListed], separator), separator, len(texts)-maxListed)
}

// checkPlace refuses a stack whose place another has, where that could not be
// told before the run.
func (t *turn) checkPlace() error {
	self := t.m.node.Address
	if t.m.orphan == nil && t.record != nil && t.record.Kind != t.m.node.Kind {
		return engine.Held("its id was applied as a stack of the kind %s; remove that with `corbel destroy --orphans %s`, drop its record with `corbel forget %s`, or give this stack another id", t.record.Kind, self, self)
	}
	if t.m.orphan != nil {
		return t.checkOrphanPlace()
	}
	if t.p.target.Exclusive {
		if other, _ := t.exclusive.LoadOrStore(t.p.target.Location, self); other != self {
			return errors.New(clash(other.(addr.Stack), self, t.p.target.Location))
		} else if t.Host != nil {
			return t.Host.Claim(t.p.target.Location)
		}
	}
	return nil
}

func (t *turn) warnOfNewBindings() {
	if t.record == nil || t.m.orphan != nil {
		return
	}
	for _, written := range slices.Sorted(maps.Keys(t.m.node.Bindings)) {
		now := t.m.node.Bindings[written]
		was, ok := t.record.Bindings[written]
		if n := t.Project.Node(now); !ok || was == now || n != nil && slices.Contains(t.record.Upstreams, n.ID) {
			continue
		}
		t.p.session.Warnf("Its reference to %q now finds %s; at its last apply it found %s. To keep the old one, write stack[\"/%s\"].", written, now, was, was)
	}
}

// guard returns a *engine.HeldError if the plan must not be applied.
func (t *turn) guard(ctx context.Context, p *plan.Plan) error {
	if err := t.checkMoved(p); err != nil {
		return err
	} else if p.Hold != "" {
		return engine.Held("%s", p.Hold)
	} else if !p.HasWork() {
		return nil
	}
	if err := t.checkProtect(p); err != nil {
		return err
	}
	verdict := t.Project.Judge(t.m.node, p.Changes)
	if len(verdict.Undecided) > 0 {
		t.p.session.Log.Warn(listed(verdict.Undecided, "\n"))
	}
	if len(verdict.Denied) > 0 {
		return engine.Held("%s", listed(verdict.Denied, "\n"))
	}
	if p.Mode == plan.Destroy && len(t.opts.Targets) == 0 {
		return t.checkDependants(ctx)
	}
	return nil
}

func (t *turn) checkProtect(p *plan.Plan) error {
	if !t.p.Stack.Protect {
		return nil
	}
	if t.m.orphan != nil {
		return engine.Held("it was applied with protect = true; to destroy it, configure it again and apply it with protect = false, or drop its record with `corbel forget %s`", t.m.node.Address)
	} else if p.Mode == plan.Destroy {
		return engine.Held("it has protect = true, so it is not destroyed; remove that setting first")
	}
	var destructive []string
	for _, c := range p.Changes {
		if c.Action.Destructive() {
			destructive = append(destructive, string(c.Action)+" "+c.Address)
		}
	}
	if len(destructive) > 0 {
		return engine.Held("it has protect = true, and the plan would %s; if that is meant, remove the setting for this apply", listed(destructive, ", "))
	}
	return nil
}

// checkDependants refuses to destroy what a stack outside the run still needs.
func (t *turn) checkDependants(ctx context.Context) error {
	self := t.m.node
	var live []string
	if t.m.orphan == nil {
		for _, a := range t.Project.Graph.Downstreams(self.Address) {
			if m := t.members[a]; m != nil && !m.skipped {
				continue
			}
			if t.records[t.Project.Node(a).ID] == nil {
				// The ledger may be new, so only the tool can say.
				if _, err := t.reader.read(ctx, a); errors.Is(err, engine.ErrNotApplied) {
					continue
				} else if err != nil {
					return err
				}
			}
			live = append(live, a.String())
		}
	}
	for _, r := range t.records {
		if slices.Contains(r.Upstreams, self.ID) && !t.selected(r.ID) {
			live = append(live, r.Address.String())
		}
	}
	if slices.Sort(live); len(live) > 0 {
		return engine.Held("these stacks were applied on top of it, and are not selected: %s. Destroy them first (an orphan with --orphans), or add --with-downstream; one that no longer needs it must be applied again to say so", listed(slices.Compact(live), ", "))
	}
	return nil
}

func (run *Run) selected(id string) bool {
	if n := run.Project.NodeWithID(id); n != nil && !run.opts.Orphans {
		return run.members[n.Address] != nil && !run.members[n.Address].skipped
	}
	return run.opts.Orphans && run.members[run.orphanAddress(run.records[id])] != nil && run.members[run.orphanAddress(run.records[id])].node.ID == id
}
