package testpeer

import "syscall"

// diesWithParent ends a peer even when the test binary is killed, or times out, before any cleanup.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
