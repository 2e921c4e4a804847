package clitest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/corbel-iac/corbel/internal/event"
)

// ParseSummary checks that a run with --json printed only events, in order, and returns the
// summary in the last of them.
func ParseSummary(stdout string) (*event.Summary, error) {
	var last event.Event
	for line := range strings.Lines(stdout) {
		var e event.Event
		err := json.Unmarshal([]byte(line), &e)
		if err != nil {
			return nil, fmt.Errorf("%q is not JSON: %w", line, err)
		}
		if e.V != 1 || e.Seq <= last.Seq {
			return nil, fmt.Errorf("%q has the wrong version or is out of order", line)
		}
		last = e
	}
	if last.Type != event.Ended {
		return nil, errors.New("the last line is not a summary")
	}
	return last.Summary, nil
}

// CheckStatuses checks that a run had the wanted stacks and no others. Each is given as
// ADDRESS=STATUS, in any order.
func CheckStatuses(summary *event.Summary, want []string) error {
	var got []string
	for _, r := range summary.Stacks {
		got = append(got, r.Address+"="+string(r.Status))
	}
	slices.Sort(got)
	want = slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		return fmt.Errorf("the statuses are %v, want %v", got, want)
	}
	return nil
}
