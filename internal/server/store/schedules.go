package store

import (
	"bytes"
	"slices"
	"sync"

	"github.com/corbel-iac/corbel/internal/run/flow"
)

// keptSchedules is how many runs may take turns without any schedule being decoded twice.
const keptSchedules = 16

// schedules has those that were opened last, the latest used at the end.
type schedules struct {
	mu     sync.Mutex
	recent []*openedSchedule
}

// openedSchedule is a run's schedule, and the sealed form that it came from.
type openedSchedule struct {
	runID    string
	sealed   []byte
	schedule flow.Schedule
}

func (s *schedules) find(runID string, sealed []byte) *openedSchedule {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, opened := range s.recent {
		if opened.runID == runID && bytes.Equal(opened.sealed, sealed) {
			s.recent = append(slices.Delete(s.recent, i, i+1), opened)
			return opened
		}
	}
	return nil
}

func (s *schedules) add(opened *openedSchedule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.recent) == keptSchedules {
		s.recent = slices.Delete(s.recent, 0, 1)
	}
	s.recent = append(s.recent, opened)
}

// openSchedule spares most turns of a large run the decoding of its schedule, which must not be changed.
func (c *session) openSchedule(runID string, sealed []byte) flow.Schedule {
	if known := c.schedules.find(runID, sealed); known != nil {
		return known.schedule
	}
	opened := &openedSchedule{runID: runID, sealed: sealed}
	c.open("outline/"+runID, sealed, &opened.schedule)
	if c.err == nil && sealed != nil {
		c.schedules.add(opened)
	}
	return opened.schedule
}
