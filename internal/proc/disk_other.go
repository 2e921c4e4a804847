//go:build !linux

package proc

import "os"

// freeDisk does nothing here: the space comes back when the child ends.
func freeDisk(*os.File, int64) {}
