//go:build !linux

package worker

import "os"

func ownProgram() (string, error) { return os.Executable() }

func hideFromJobs() error { return nil }
