package worker

import "golang.org/x/sys/unix"

// ownProgram is this very program, even after an upgrade has replaced its file.
func ownProgram() (string, error) { return "/proc/self/exe", nil }

// hideFromJobs keeps processes of the same user, unless that is root, from reading
// this one's environment and memory.
func hideFromJobs() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
