package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// freeDisk gives back the space of the first n bytes, where the file system can.
func freeDisk(f *os.File, n int64) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, n)
}
