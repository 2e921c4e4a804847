package run

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/value"
)

// sweep removes the files that crashed runs left in clear, unless a tool is
// still using them. What cannot be removed now is tried again by the next run.
func (r *Runner) sweep() {
	left, _ := os.ReadDir(r.Home.temp(""))
	for _, entry := range left {
		_ = r.Home.locks().IfFree(entry.Name(), func() { _ = r.clearTemp(entry.Name()) })
	}
}

// clearTemp removes the temporary folder of a lock that is held, having kept
// encrypted what its engine asked to have salvaged.
func (r *Runner) clearTemp(lockName string) error {
	files := filepath.Join(r.Home.temp(lockName), sessionFiles)
	left, _ := os.ReadDir(files)
	for _, entry := range left {
		if strings.HasPrefix(entry.Name(), engine.SalvagePrefix) {
			// A file that cannot be kept is lost, which its engine allows for.
			_ = salvage(r.Keys, filepath.Join(files, entry.Name()), r.Home.salvaged(lockName))
		}
	}
	return os.RemoveAll(r.Home.temp(lockName))
}

func (h Home) salvaged(lockName string) string { return h.path("work", "salvaged", lockName) }

func salvage(keys *secret.Keyring, path, dir string) error {
	key, errKey := keys.Get()
	data, err := textfile.ReadRaw(path, value.MaxOutputBytes)
	if err := errors.Join(err, errKey, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	data, err = key.Encrypt(data)
	if err != nil {
		return err
	}
	return textfile.WriteAtomic(filepath.Join(dir, filepath.Base(path)), data, 0o600)
}

func (r *Runner) readSalvaged(lockName, name string) ([]byte, error) {
	sealed, err := os.ReadFile(filepath.Join(r.Home.salvaged(lockName), name))
	if err != nil {
		return nil, err
	}
	key, err := r.Keys.Get()
	if err != nil {
		return nil, fs.ErrNotExist
	}
	return key.Decrypt(sealed)
}
