package terraform

import (
	"context"
	"io/fs"
	"os"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/source"
)

// MayPlanEarly implements engine.EarlyPlanner. A plan makes an empty state where it finds none, so the
// state's place must not depend on an output. With a hosted backend, a plan is a run that others see.
// A local state must exist: the tool locks a missing one by making an empty file, and may leave
// that behind if it is stopped, as an early plan often is.
func (e *Engine) MayPlanEarly(ctx context.Context, s *engine.Session) bool {
	w, err := e.locate(ctx, s)
	if err != nil || !w.isBackendCertain() || w.backend.kind == "cloud" || w.backend.kind == "remote" {
		return false
	}
	return w.backend.statePath == "" || source.Exists(w.backend.statePath)
}

// noteNewFiles returns a function to call after a plan. It sets the session's Undo to remove the
// files that the plan has added to the mirror, which would otherwise travel with the next one.
func (w *workdir) noteNewFiles() (afterPlan func()) {
	before := map[string]bool{}
	// A walk that fails here fails for the plan too, which reports it.
	_ = w.mirror.walkWritten(func(path string, _ fs.FileInfo) error {
		before[path] = true
		return nil
	})
	return func() {
		var added []string
		_ = w.mirror.walkWritten(func(path string, _ fs.FileInfo) error {
			if !before[path] {
				added = append(added, path)
			}
			return nil
		})
		if len(added) == 0 {
			return
		}
		w.s.Undo = func() {
			for _, path := range added {
				_ = os.Remove(path) // the next sync puts back one that was the module's own
			}
		}
	}
}

// peek passes the current outputs to the session's Peek, while the plan runs. It returns a
// function that stops it.
func (w *workdir) peek(ctx context.Context) (stop func()) {
	tell := func(current *state) {
		if !current.exists() {
			w.s.Peek(cty.NilVal)
		} else if outputs, err := w.outputsOf(current); err == nil {
			w.s.Peek(outputs)
		}
	}
	if current := w.localState(); current != nil {
		tell(current)
		return func() {}
	}
	// Init has made no state for these. To make one, the tool would take the lock that the plan needs.
	if w.Workspace != "default" || w.pg != nil {
		return func() {}
	}
	cmd := w.command("state", "pull")
	cmd.Stderr = nil
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		out, err := w.s.Proc.Output(ctx, cmd, maxDocumentBytes)
		current := parseState(findDocument(out, "version"))
		if err == nil && current != nil {
			tell(current)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
