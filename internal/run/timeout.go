package run

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/corbel-iac/corbel/internal/engine"
)

// timeoutError is the cause of a context that a stack's timeout ended.
type timeoutError struct{ after time.Duration }

func (e timeoutError) Error() string { return fmt.Sprintf("timed out after %s", e.after) }

func withTimeout(ctx context.Context, st *engine.Stack) (context.Context, context.CancelFunc) {
	if st.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, st.Timeout, timeoutError{st.Timeout})
}

// withinTimeout calls f under the stack's timeout, and says so if that is what ended it.
func withinTimeout(ctx context.Context, st *engine.Stack, f func(context.Context) error) error {
	ctx, cancel := withTimeout(ctx, st)
	defer cancel()
	err := f(ctx)
	timeout, timedOut := errors.AsType[timeoutError](context.Cause(ctx))
	if timedOut && err != nil && !errors.Is(err, timeout) {
		return fmt.Errorf("%w (the stack's timeout): %w", timeout, err)
	}
	return err
}
