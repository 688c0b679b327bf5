// Package tether starts peers that end with the process that started them, even if that is killed.
package tether

import (
	"os/exec"
	"runtime"
)

// Start starts a command, and returns a channel that is closed once it has exited.
func Start(command *exec.Cmd) (exited chan struct{}, err error) {
	command.SysProcAttr = attributes()
	started := make(chan error)
	exited = make(chan struct{})
	go func() {
		// The parent whose death counts is a thread, so it must last as long as the peer.
		runtime.LockOSThread()
		defer close(exited)
		err := command.Start()
		if started <- err; err == nil {
			_ = command.Wait()
		}
	}()
	return exited, <-started
}
