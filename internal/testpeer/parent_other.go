//go:build !linux

package testpeer

import "syscall"

// diesWithParent has no means here, so only a test's cleanup ends its peers.
func diesWithParent() *syscall.SysProcAttr { return nil }
