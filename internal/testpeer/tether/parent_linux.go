package tether

import "syscall"

// attributes ends a peer even when the test binary is killed, or times out, before any cleanup.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
