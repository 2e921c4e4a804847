package kops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/abridge"
	"github.com/corbel-iac/corbel/internal/clock"
	"github.com/corbel-iac/corbel/internal/proc"
)

// validate waits until the cluster passes validation often enough in a row.
// Failures of the groups that are leaving do not count.
func (t tool) validate(ctx context.Context, leaving []string) error {
	if t.ValidateTimeout == 0 {
		return nil
	}
	if _, err := t.export(ctx, max(defaultLifetime, 2*t.ValidateTimeout)); err != nil {
		return err
	}
	timedOut := fmt.Errorf("the cluster did not validate within %s", t.ValidateTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, t.ValidateTimeout, timedOut)
	defer cancel()
	interval := min(10*time.Second, t.ValidateTimeout/time.Duration(10*t.ValidateCount))
	delay, passes := min(interval, 250*time.Millisecond), 0
	awaited := []string{"an answer from kops validate"}
	for {
		failures, err := t.failures(ctx, leaving)
		if ctx.Err() == nil {
			if err != nil {
				return err
			}
			passes++
			if len(failures) > 0 {
				passes = 0
				delay = min(interval, delay*2)
			} else if passes == t.ValidateCount {
				t.session.Printf("the cluster is healthy")
				return nil
			} else {
				failures = []string{fmt.Sprintf("validation %d of %d in a row", passes+1, t.ValidateCount)}
				delay = interval
			}
			if !slices.Equal(failures, awaited) {
				awaited = failures
				t.session.Printf("waiting for: %s", strings.Join(abridge.List(awaited, 3), "; "))
			}
		}
		if err := clock.Sleep(ctx, delay); err != nil {
			return fmt.Errorf("%w; still waiting for:\n%s", err, strings.Join(abridge.List(awaited, 20), "\n"))
		}
	}
}

// failures validates once. An API server that does not answer yet is a failure,
// not an error.
func (t tool) failures(ctx context.Context, leaving []string) (failures []string, err error) {
	text, err := t.output(ctx, "validate", "cluster", "-o", "json")
	if _, ran := errors.AsType[*proc.ExitError](err); !ran {
		return nil, err
	}
	var result struct {
		Failures []struct {
			Type, Name, Message string
			InstanceGroup       struct{ Metadata struct{ Name string } }
		}
	}
	if json.Unmarshal(text, &result) != nil || len(result.Failures) == 0 {
		return []string{err.Error()}, nil
	}
	for _, f := range result.Failures {
		isLeavingGroup := f.Type == "InstanceGroup" && slices.Contains(leaving, f.Name)
		if isLeavingGroup || slices.Contains(leaving, f.InstanceGroup.Metadata.Name) {
			continue
		}
		if !strings.Contains(f.Message, f.Name[strings.LastIndex(f.Name, "/")+1:]) {
			f.Message = f.Type + " " + f.Name + ": " + f.Message
		}
		failures = append(failures, f.Message)
	}
	slices.Sort(failures)
	return failures, nil
}
