package kubetest

import "syscall"

// diesWithParent keeps a test that panics from leaving servers behind.
func diesWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
