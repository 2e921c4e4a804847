package terraform

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/textfile"
)

// erroredName is the file in which the tool leaves a state that it could not
// write to its backend. It is then the only record of what was made.
const erroredName = "errored.tfstate"

func (w *workdir) erroredPath() string { return filepath.Join(w.s.StateDir(), erroredName) }

// lastDirFile is the file that names the folder in which the tool last ran. A change
// of the stack's source moves that folder.
func (w *workdir) lastDirFile() string { return filepath.Join(w.s.Dirs.Work, "dir") }

func (w *workdir) recordLastDir() error {
	rel, _ := filepath.Rel(w.s.Dirs.Work, w.mirror.dir) // one is inside the other
	if noted, _ := os.ReadFile(w.lastDirFile()); string(noted) == rel {
		return nil
	}
	return os.WriteFile(w.lastDirFile(), []byte(rel), 0o600)
}

// rescueErrored moves errored.tfstate out of the work folder. It is called after an
// apply and, in case corbel was killed, before the mirror is touched.
func (w *workdir) rescueErrored() error {
	noted, _ := os.ReadFile(w.lastDirFile())
	left := filepath.Join(w.s.Dirs.Work, string(noted), erroredName)
	data, err := readIfThere(left)
	if err != nil || data == nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(w.s.StateDir(), 0o700), w.archiveErrored()); err != nil {
		return err
	}
	// Renaming needs no room on the disk, but the work folder may be on another.
	if errors.Join(os.Chmod(left, 0o600), os.Rename(left, w.erroredPath())) != nil {
		if err := textfile.WriteAtomic(w.erroredPath(), data, 0o600); err != nil {
			return fmt.Errorf("the only copy of the stack's state is %s, and it cannot be moved to safety: %w",
				left, err)
		}
	}
	return errors.Join(os.RemoveAll(left), w.setAsideLocalState())
}

// isTruncated reports whether a state file is there, and was not written to its end.
func isTruncated(path string) bool {
	data, err := os.ReadFile(path)
	return err == nil && !json.Valid(data)
}

// setAsideLocalState sets aside a local state over which the tool would refuse to
// push the rescued one: one that is torn, or the one that the failed apply began
// with, whose serial the rescued one may still have.
func (w *workdir) setAsideLocalState() error {
	path := w.backend.statePath
	errored, _ := os.ReadFile(w.erroredPath())
	if path == "" || !json.Valid(errored) || !source.Exists(path) {
		return nil
	}
	old, rescued := w.localState(), parseState(errored)
	sameVersion := old != nil && rescued != nil && old.Lineage == rescued.Lineage && old.Serial == rescued.Serial
	if isTruncated(path) || sameVersion {
		return os.Rename(path, path+".superseded")
	}
	return nil
}

// archiveErrored renames a rescued state, so that it is kept but no longer holds the stack.
func (w *workdir) archiveErrored() error {
	if !source.Exists(w.erroredPath()) {
		return nil
	}
	return os.Rename(w.erroredPath(), w.erroredPath()+"."+time.Now().UTC().Format("20060102-150405.000"))
}

// checkErrored holds the stack if an earlier apply could not save its state.
func (w *workdir) checkErrored() error {
	if !source.Exists(w.erroredPath()) {
		return w.checkEmptied()
	}
	path := source.Rel(w.ProjectRoot(), w.erroredPath()).Display()
	if isTruncated(w.erroredPath()) {
		return engine.Held("an apply could not save its state, and only a part of it reached %s, as on a full disk. Import what that apply made into the backend's copy (or, for a local state, its .backup), and then delete the file",
			path)
	}
	return engine.Held("an apply could not save its state, so the backend's copy is out of date. The newer one is %s: when the backend works again, run `corbel state push /%s %[1]s` from the root",
		path, w.Address)
}

// checkEmptied holds a stack whose local state the tool emptied and could not
// write again. The tool would take it for new, and create everything a second time.
func (w *workdir) checkEmptied() error {
	path := w.backend.statePath
	if info, err := os.Stat(path); err != nil || info.Size() > 0 || !source.Exists(path+".backup") {
		return nil
	}
	return engine.Held("the stack's state file, %s, is empty, as a full disk leaves it. Copy the state from before the last apply, %[1]s.backup, over it, and import what that apply made",
		source.Rel(w.ProjectRoot(), path).Display())
}
