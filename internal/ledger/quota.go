package ledger

import (
	"fmt"

	"github.com/corbel-iac/corbel/internal/event"
)

// MaxLogBytes is how much of one stack's output is kept for one run.
const MaxLogBytes = 16 << 20

// Size is about the number of bytes that an event takes to keep.
func Size(e event.Event) int { return len(e.Line) + 100 }

// Quota counts each stack's output against MaxLogBytes.
type Quota map[string]int

// Admit reports whether an event is kept. The line that passes the limit is
// replaced by one that says so.
func (q Quota) Admit(e *event.Event) bool {
	if e.Type != event.Output {
		return true
	}
	before := q[e.Stack]
	q[e.Stack] += Size(*e)
	if q[e.Stack] > MaxLogBytes {
		e.Stream = event.Stderr
		e.Line = fmt.Sprintf("(the rest of this stack's output is not kept: it passed %d MB)", MaxLogBytes>>20)
	}
	return before <= MaxLogBytes
}
