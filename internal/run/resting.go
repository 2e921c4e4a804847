package run

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/run/flow"
)

// A stack is at rest if --changed skips it, and all that come before it in the run are at rest too.
// Nothing that the run does can then bear on it, so it can be loaded before the run. That one
// reading serves both the search for faults and the stack's turn, which halves what a skip costs.

// restingStacks holds the stacks that are at rest, loaded.
type restingStacks map[addr.Stack]*prepared

// take returns a stack, or nil, and lets go of it.
func (r restingStacks) take(a addr.Stack) *prepared {
	stack := r[a]
	delete(r, a)
	return stack
}

// restSearch is one search for the stacks that are at rest. It starts no engine's tool.
type restSearch struct {
	scope    *scope
	verdicts map[addr.Stack]*restVerdict
	// abandoned is set by a failure that may be slow or ask a question, such as a refused login.
	// The stacks' turns will meet it again, so the search does not go on to repeat it.
	abandoned atomic.Bool
}

// restVerdict says whether one stack is at rest. Its other fields are set once decided is closed.
type restVerdict struct {
	decided chan struct{}
	atRest  bool
	// stack is nil unless the stack is at rest and has a turn.
	stack *prepared
}

// findResting returns the stacks that are at rest, and adds what it finds of them to f.
func (s *scope) findResting(ctx context.Context, f *findings) restingStacks {
	search := &restSearch{scope: s, verdicts: map[addr.Stack]*restVerdict{}}
	for _, member := range s.members {
		search.verdicts[member.Address] = &restVerdict{decided: make(chan struct{})}
	}
	// The members are in order, so each waits only for some that have been started.
	each(s.runner.Parallel, s.members, func(member flow.Member) {
		verdict := search.verdicts[member.Address]
		defer close(verdict.decided)
		if slices.ContainsFunc(member.After, search.mayWork) {
			return
		}
		if !member.Skip {
			verdict.stack = search.loadIfSkipped(ctx, s.nodes[member.Address])
		}
		verdict.atRest = member.Skip || verdict.stack != nil
		if stack := verdict.stack; stack != nil {
			faults := slices.Concat(s.runner.Project.CheckPolicies(stack.node), stack.Warnings)
			f.add(stack.node, faults, s.runner.locationOf(stack.node, stack.Stack), false)
		}
	})
	resting := restingStacks{}
	for a, verdict := range search.verdicts {
		if verdict.stack != nil {
			resting[a] = verdict.stack
		}
	}
	return resting
}

// mayWork waits for a stack's verdict, and reports whether the stack is not at rest.
func (r *restSearch) mayWork(a addr.Stack) bool {
	verdict := r.verdicts[a]
	<-verdict.decided
	return !verdict.atRest
}

// loadIfSkipped loads a stack as its turn would after upstreams that were all skipped. It
// returns nil unless that turn would skip it too.
func (r *restSearch) loadIfSkipped(ctx context.Context, node *eval.Node) *prepared {
	s := r.scope
	record := s.recorded.byID[node.ID]
	if node.External || node.Removed || !appliedWhole(record) || r.abandoned.Load() || ctx.Err() != nil {
		return nil
	}
	if slices.ContainsFunc(node.Edges, r.needsTool) {
		return nil
	}
	t := s.newTurn(Step{Task: flow.Plan, Address: node.Address}, nil, leftover{})
	stack, err := t.loader.load(ctx, anyOutputs)
	if _, isFault := errors.AsType[hcl.Diagnostics](err); err != nil && !isFault {
		r.abandoned.Store(true)
	}
	if err != nil || !canSkip(t.options, stack, record, t.loader.upstreams) {
		return nil
	}
	return stack
}

// needsTool reports whether an edge reads outputs that the ledger cannot give.
func (r *restSearch) needsTool(e eval.Edge) bool {
	if !e.Reads() {
		return false
	}
	outputs, err := r.scope.recorded.trustedOutputs(r.scope.runner.Project.Node(e.Upstream).ID)
	return err != nil || outputs == cty.NilVal
}
