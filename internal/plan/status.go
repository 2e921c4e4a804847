package plan

// Status is how a stack came out of a run.
type Status string

// The statuses.
const (
	Unchanged   Status = "unchanged"
	Changes     Status = "changes"
	Deferred    Status = "deferred"
	Skipped     Status = "skipped"
	Applied     Status = "applied"
	Destroyed   Status = "destroyed"
	Failed      Status = "failed"
	Blocked     Status = "blocked"
	Held        Status = "held"
	Interrupted Status = "interrupted"
	Unknown     Status = "unknown"
)

// Statuses lists every status, in the order in which counts are shown.
var Statuses = []Status{
	Applied, Destroyed, Changes, Deferred, Unchanged, Skipped, Failed, Held, Unknown, Interrupted, Blocked,
}

// OK reports whether the stacks that come after this one may go on.
func (s Status) OK() bool {
	switch s {
	case Unchanged, Changes, Deferred, Skipped, Applied, Destroyed:
		return true
	}
	return false
}

// Pending reports whether a stack has a plan to apply, or has yet to be planned.
func (s Status) Pending() bool { return s == Changes || s == Deferred }
