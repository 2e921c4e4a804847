package ledger

// The first release stored a run's events and its summary, but not its progress. This
// file works out the progress of such a run. Nothing here applies to a newer one.

import (
	"time"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
)

// inferOverview takes a nil summary for a run that has not ended.
func inferOverview(command string, summary *event.Summary) flow.Overview {
	overview := flow.Overview{Options: plan.Options{Mode: plan.Apply}, Pass: flow.ApplyUnseen}
	switch command {
	case "plan":
		overview.Pass = flow.Plan
	case "drift":
		overview.Pass = flow.Drift
	case "destroy":
		overview.Options.Mode = plan.Destroy
	}
	if summary != nil {
		overview.Ending = inferEnding(summary)
	}
	return overview
}

func inferEnding(summary *event.Summary) flow.Ending {
	ending := flow.Succeeded
	for _, result := range summary.Stacks {
		// These are the words that the first release stored.
		declined := result.Error == "it was not approved" || result.Error == "its new plan was not approved"
		switch {
		case result.Status == plan.Interrupted:
			ending = flow.Cancelled
		case result.Status == plan.Held && declined:
			ending = flow.Declined
		case !result.Status.OK() && result.Status != plan.Blocked:
			return flow.Failed
		}
	}
	if ending == flow.Succeeded && !summary.OK() {
		return flow.Failed
	}
	return ending
}

// replay is an event.Sink that builds a run's progress from its events.
type replay struct {
	command  string
	progress *flow.Progress
	indexes  map[string]int
}

func newReplay(command string) *replay {
	progress := &flow.Progress{Overview: inferOverview(command, nil)}
	return &replay{command: command, progress: progress, indexes: map[string]int{}}
}

func (r *replay) turn(address string) *flow.Turn {
	i, known := r.indexes[address]
	if !known {
		i = len(r.progress.Turns)
		r.indexes[address] = i
		r.progress.Turns = append(r.progress.Turns, flow.Turn{
			Member: flow.Member{Address: addr.Parse(address)},
			Result: event.Result{Address: address},
		})
	}
	return &r.progress.Turns[i]
}

func (r *replay) finish(result event.Result) *flow.Turn {
	turn := r.turn(result.Address)
	turn.State = flow.Done
	turn.Kind = result.Kind
	turn.Result = result
	return turn
}

func (r *replay) Handle(e event.Event) {
	switch e.Type {
	case event.Start:
		for i := range r.progress.Turns {
			r.progress.Turns[i].State = flow.Waiting
		}
	case event.Phase:
		if turn := r.turn(e.Stack); turn.State != flow.Running {
			turn.State = flow.Running
			turn.Started = e.Time
		}
	case event.Planned:
		if e.Plan.Mode == plan.Destroy {
			r.progress.Options.Mode = plan.Destroy
		}
	case event.Finished:
		turn := r.finish(*e.Result)
		turn.Started = e.Time.Add(-time.Duration(e.Result.Seconds * float64(time.Second)))
		turn.Ended = e.Time
	case event.Failure:
		r.progress.Error = e.Message
	case event.Ended:
		r.progress.Ending = inferEnding(e.Summary)
		r.progress.Orphans = e.Orphans
		for _, result := range e.Stacks {
			r.finish(result)
		}
	}
}
