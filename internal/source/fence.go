package source

import (
	"errors"
	"path/filepath"
)

// Fence is the folder, with no link in its path, outside which a configuration
// may name no file. The empty Fence allows any.
type Fence string

// Check refuses an absolute path that leads outside, by its text or by a link.
// It does so whether or not the file exists.
func (f Fence) Check(abs string) error {
	if f == "" {
		return nil
	}
	real := abs
	for known := abs; f.holds(known); known = filepath.Dir(known) {
		if resolved, err := filepath.EvalSymlinks(known); err == nil {
			real = resolved
			break
		}
	}
	if !f.holds(real) {
		return errors.New("the path leads outside the repository, and a deployment may read no other file; commit the file, or pass its content in secret_vars")
	}
	return nil
}

func (f Fence) holds(abs string) bool {
	rel, err := filepath.Rel(string(f), abs)
	return err == nil && filepath.IsLocal(rel)
}
