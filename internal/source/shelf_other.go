//go:build !linux

package source

import "io/fs"

func lastTouched(info fs.FileInfo) int64 { return info.ModTime().UnixNano() }

// occupied is true since there is no cheap way to tell, so no checkout is used twice.
func occupied(string) bool { return true }
