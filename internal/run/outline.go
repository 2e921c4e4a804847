package run

import (
	"slices"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
)

// Outline is what Begin settled about a run. With it a server orders the turns,
// and any machine that has the project can Resume the run to take one.
type Outline struct {
	// Stacks are in the order of their turns.
	Stacks  []Outlined `json:"stacks"`
	Orphans []string   `json:"orphans,omitempty"`
}

// Outlined is one selected stack.
type Outlined struct {
	Address addr.Stack `json:"address"`
	ID      string     `json:"id"`
	Kind    string     `json:"kind"`
	Pool    string     `json:"pool,omitempty"`
	// After lists the stacks whose turns must end first.
	After []addr.Stack `json:"after,omitempty"`
}

// Outline describes a run in which no stack is Selection.Skipped.
func (run *Run) Outline() Outline {
	o := Outline{Orphans: run.Summary().Orphans}
	for _, m := range run.sorted() {
		n := m.node
		o.Stacks = append(o.Stacks, Outlined{Address: n.Address, ID: n.ID, Kind: n.Kind, Pool: n.Pool, After: run.order.Upstreams(n.Address)})
	}
	return o
}

// Unreached returns the result of a stack that gets no turn, given the results of
// those before it; ok is false if it does get one. Nothing blocks a check for drift.
func Unreached(r event.Result, before []event.Result, drift, stopped bool) (_ event.Result, ok bool) {
	var blockers []string
	for _, b := range before {
		if b.Status == plan.Blocked {
			blockers = append(blockers, b.BlockedBy...)
		} else if !b.Status.OK() {
			blockers = append(blockers, b.Address)
		}
	}
	switch slices.Sort(blockers); {
	case len(blockers) > 0 && !drift:
		r.Status, r.BlockedBy = plan.Blocked, slices.Compact(blockers)
	case stopped:
		r.Status = plan.Interrupted
	default:
		return r, false
	}
	return r, true
}

// Declined returns the result of a stack whose plan was not approved.
func Declined(r event.Result, reason string) event.Result {
	if r.Pending() {
		r.Status, r.Error, r.WaitingFor = plan.Held, reason, nil
	}
	return r
}

// Removed reports whether an orphan is gone once its turn has ended so.
func Removed(command string, status plan.Status) bool {
	return status == plan.Destroyed || status == plan.Unchanged && command != "plan"
}
