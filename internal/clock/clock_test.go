package clock

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("time is up")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, cause)
		defer cancel()
		started := time.Now()
		for _, step := range []struct {
			sleep, elapsed time.Duration
			err            error
		}{
			{time.Second, time.Second, nil},
			{time.Hour, time.Minute, cause},
			{0, time.Minute, cause},
		} {
			err := Sleep(ctx, step.sleep)
			if elapsed := time.Since(started); !errors.Is(err, step.err) || elapsed != step.elapsed {
				t.Errorf("Sleep(%s) returned %v at %s, want %v at %s", step.sleep, err, elapsed, step.err, step.elapsed)
			}
		}
	})
}
