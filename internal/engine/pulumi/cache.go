package pulumi

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/corbel-iac/corbel/internal/textfile"
)

// saveCached keeps, under corbel's key, something that took a process to learn.
// Losing it costs only that process, so errors are dropped.
func (w *workspace) saveCached(name string, what any) {
	key, err := w.s.Keys.GetOrMake()
	if err != nil || os.MkdirAll(w.s.Dirs.Work, 0o700) != nil {
		return
	}
	if data, err := json.Marshal(what); err == nil {
		if sealed, err := key.Encrypt(data); err == nil {
			_ = textfile.WriteAtomic(w.cachePath(name), sealed, 0o600)
		}
	}
}

// loadCached leaves into as it is if nothing was remembered.
func (w *workspace) loadCached(name string, into any) {
	if sealed, err := os.ReadFile(w.cachePath(name)); err == nil {
		if data, err := w.s.Keys.Open(sealed, name); err == nil {
			_ = json.Unmarshal(data, into)
		}
	}
}

func (w *workspace) cachePath(name string) string {
	return filepath.Join(w.s.Dirs.Work, name+".v1.age")
}
