package terraform

import (
	"context"
	"fmt"
	"os"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// hostedBackend returns the backend block that a server gives a stack with none,
// or null. own is the module's backend, unless the server's takes its place.
func (st *stack) hostedBackend() (block cty.Value, own *declaredBackend, err error) {
	own = st.module.backend
	if st.Hosting == nil || !st.Backend.IsNull() {
		return st.Backend, own, nil
	}
	hosted, given := st.HostDefault("backend")
	if given && !hosted.IsNull() {
		arguments := value.Fields(hosted)
		for _, name := range backendCredentials {
			if v, ok := arguments[name]; ok {
				arguments[name] = v.Mark(value.Sensitive)
			}
		}
		return cty.ObjectVal(arguments), nil, nil
	}
	if own != nil && !given {
		return st.Backend, own, nil
	}
	db, err := st.Database()
	if db == nil || err != nil {
		return st.Backend, nil, err
	}
	// The server has made the schema, with the table "states" that the pg backend wants.
	return cty.ObjectVal(map[string]cty.Value{
		engine.LabelKey:        cty.StringVal("pg"),
		"conn_str":             cty.StringVal(db.URL).Mark(value.Sensitive),
		"schema_name":          cty.StringVal(db.Schema),
		"skip_schema_creation": cty.True,
		"skip_table_creation":  cty.True,
		"skip_index_creation":  cty.True,
	}), nil, nil
}

// On a server nobody is at the machine where a state that could not be saved is
// left, and the next run may be on another. So it goes to the stack's memory,
// and from there to the backend.

// moveErroredToMemory moves a rescued state into the stack's memory. The file is removed
// only once the memory has it.
func (w *workdir) moveErroredToMemory(ctx context.Context) error {
	data, err := readIfThere(w.erroredPath())
	if err != nil || data == nil {
		return err
	}
	if err := w.s.Memory.Save(ctx, data); err != nil {
		return fmt.Errorf("the only copy of the stack's state is %s, on this worker: %w", w.erroredPath(), err)
	}
	return os.Remove(w.erroredPath())
}

// unsavedState returns the state that a server's stack could not save, if there is one.
func (w *workdir) unsavedState(ctx context.Context) ([]byte, error) {
	if w.Hosting == nil {
		return nil, nil
	}
	if err := w.moveErroredToMemory(ctx); err != nil {
		return nil, err
	}
	return w.s.Memory.Load(ctx)
}

// checkUnsaved holds a server's stack that has a state which could not be saved. It leaves the backend alone.
func (w *workdir) checkUnsaved(ctx context.Context) error {
	data, err := w.unsavedState(ctx)
	// The run of a pull request may not write the memory, so there the state stays in its file.
	isInFile := err != nil && source.Exists(w.erroredPath())
	if len(data) == 0 && !isInFile {
		return err
	}
	return engine.Held("an apply could not save its state, so the backend's copy is out of date, and a plan may " +
		"not change it. Start an apply of the deployment, which writes the newer state to the backend before it plans")
}

// pushErrored writes a state that could not be saved to the backend. That is safe
// because the tool refuses a state older than the backend's. A run that only plans, or
// checks for drift, holds the stack instead.
func (w *workdir) pushErrored(ctx context.Context) error {
	if w.Hosting == nil || !w.Hosting.RunApplies {
		return w.checkUnsaved(ctx)
	}
	data, err := w.unsavedState(ctx)
	if err != nil || len(data) == 0 {
		return err
	}
	w.s.Warnf("An earlier apply could not save its state, which is now written to the backend.")
	if err := w.push(ctx, data, false); err != nil {
		return engine.Held("an apply could not save its state, and the backend still does not take it: %v. An admin gets it from the deployment's /state, and can PUT it, or another, with force",
			err)
	}
	return w.s.Memory.Save(ctx, nil)
}
