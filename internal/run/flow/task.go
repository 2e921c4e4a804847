package flow

// Task is a kind of job: what is done to one stack in one turn. A server stores
// these values, so they never change.
type Task string

// The tasks.
const (
	// Prepare reads the project and works out a run's Schedule. It has no stack.
	Prepare Task = ""
	// Plan works out what an apply would do.
	Plan Task = "plan"
	// Drift looks for what was changed outside corbel.
	Drift Task = "drift"
	// ApplyUnseen plans a stack and applies that plan at once.
	ApplyUnseen Task = "apply"
	// ApplyApproved applies a plan that was approved, planning again where it must.
	ApplyApproved Task = "approved"
	// Discard removes what a plan that will not be applied left outside corbel.
	Discard Task = "discard"
	// PullState, PushState and RepairState work on the state of a stack's tool.
	PullState   Task = "pull"
	PushState   Task = "push"
	RepairState Task = "repair"
)

// Traits are what corbel may assume of a task.
type Traits struct {
	// Changes is true if the task may change infrastructure or a tool's state. If
	// such a turn is lost, its outcome is unknown rather than failed.
	Changes bool
	// Retryable is true if a turn that was lost may be started again unasked.
	Retryable bool
	// WritesRecords is true if the task may replace or delete its own stack's record
	// in the ledger. No task may do that to another stack's.
	WritesRecords bool
	// Applies is true if the task carries out a plan.
	Applies bool
	// Independent is true if a stack's turn goes ahead even though an earlier stack
	// did not succeed.
	Independent bool
	// Predicts is true if a stack sees its upstreams' outputs as this run leaves
	// them, and false if it sees them as their tools give them now.
	Predicts bool
}

var traits = map[Task]Traits{
	Prepare:       {Retryable: true},
	Plan:          {Retryable: true, Predicts: true},
	Drift:         {Retryable: true, Independent: true},
	ApplyUnseen:   {Changes: true, WritesRecords: true, Applies: true, Predicts: true},
	ApplyApproved: {Changes: true, WritesRecords: true, Applies: true, Predicts: true},
	Discard:       {Retryable: true, Independent: true},
	PullState:     {Retryable: true, Independent: true, Predicts: true},
	PushState:     {Changes: true, Independent: true, Predicts: true},
	RepairState:   {Changes: true, Independent: true, Predicts: true},
}

// Traits returns the task's traits. A task that only a newer corbel knows is assumed
// to change things, and is allowed nothing.
func (t Task) Traits() Traits {
	if known, ok := traits[t]; ok {
		return known
	}
	return Traits{Changes: true}
}
