//go:build !linux

package tether

import "syscall"

// attributes has no means here, so only a test's cleanup ends its peers.
func attributes() *syscall.SysProcAttr { return nil }
