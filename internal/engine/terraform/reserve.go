package terraform

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/corbel-iac/corbel/internal/textfile"
)

// minReservedBytes is the room for a state that is new, or not on this disk.
const minReservedBytes = 16 << 20

// reservedSpace is disk that is set aside for the length of an apply. On a disk that
// fills, the tool tears its local state, fails to write errored.tfstate, and
// prints the state instead. This is where that can still be saved.
type reservedSpace struct {
	file *os.File
	size int64
}

func (w *workdir) reserve() (*reservedSpace, error) {
	s := &reservedSpace{size: minReservedBytes}
	if info, err := os.Stat(w.backend.statePath); err == nil {
		s.size += info.Size()
	}
	var err error
	s.file, err = os.OpenFile(filepath.Join(w.s.Dirs.Work, "spare"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if err := textfile.Reserve(s.file, 0, s.size); err != nil {
		s.release()
		return nil, fmt.Errorf("nothing was applied, because %d MB could not be set aside for saving the state: %w",
			s.size>>20, err)
	}
	return s, nil
}

func (s *reservedSpace) save(state []byte, path string) error {
	_, err := s.file.Write(state)
	err = errors.Join(err, s.file.Sync())
	if err != nil {
		return err
	}
	return errors.Join(os.Rename(s.file.Name(), path), s.file.Truncate(int64(len(state))))
}

func (s *reservedSpace) release() {
	s.file.Close()
	_ = os.Remove(s.file.Name()) // one that was used has been renamed
}
