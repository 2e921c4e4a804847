package textfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Reserve sets aside the disk for size bytes of a file from offset on, without
// changing its length, so that they can be written once the disk has filled. It
// fails only for want of room: a file system that cannot do this is let be.
func Reserve(f *os.File, offset, size int64) error {
	err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, offset, size)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return err
	}
	return nil
}
