package source

import (
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// lastTouched is when a file was last written, linked or given another mode or time.
func lastTouched(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

// occupied reports whether a process has its working folder at or below top, such as
// one that a command left in the background.
func occupied(top string) bool {
	processes, err := os.ReadDir("/proc")
	for _, p := range processes {
		if dir, err := os.Readlink("/proc/" + p.Name() + "/cwd"); err == nil && strings.HasPrefix(dir+"/", top+"/") {
			return true
		}
	}
	return err != nil
}
