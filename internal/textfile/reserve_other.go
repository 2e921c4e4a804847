//go:build !linux

package textfile

import "os"

// Reserve does nothing here: room is set aside on Linux alone.
func Reserve(*os.File, int64, int64) error { return nil }
