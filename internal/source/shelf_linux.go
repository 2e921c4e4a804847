package source

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// occupied reports whether a process has its working folder at or below top, such as
// one that a command left in the background.
func occupied(top string) bool {
	proc, err := os.Open("/proc")
	if err != nil {
		return true
	}
	defer proc.Close()
	names, err := proc.Readdirnames(0)
	// The start of a longer path is enough.
	fd, dir := int(proc.Fd()), make([]byte, len(top)+1)
	for _, name := range names {
		if name[0] < '0' || name[0] > '9' {
			continue
		}
		n, err := unix.Readlinkat(fd, name+"/cwd", dir)
		if err == nil && strings.TrimSuffix(string(dir[:n]), "/") == top {
			return true
		}
	}
	return err != nil
}
