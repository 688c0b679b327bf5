package member

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"golang.org/x/sys/unix"
)

// A program binds its port seconds after it was chosen. These lie above the ports that Linux hands
// out by itself, so that no connection takes one meanwhile.
const (
	firstPort = 61000
	portCount = 65536 - firstPort
)

// reservePort returns a TCP port that is free on every address of this machine. Until the process and
// its children have ended, no other member picks it.
func reservePort() (uint16, error) {
	start := rand.IntN(portCount)
	for step := range portCount {
		port := firstPort + (start+step)%portCount
		// A name in the abstract namespace is a lock that all users share, and that leaves nothing behind.
		lock, err := bind(unix.AF_UNIX, &unix.SockaddrUnix{Name: fmt.Sprint("@clew-gang-port-", port)})
		if errors.Is(err, unix.EADDRINUSE) {
			continue
		}
		if isFree(unix.AF_INET, &unix.SockaddrInet4{Port: port}) && isFree(unix.AF_INET6, &unix.SockaddrInet6{Port: port}) {
			return uint16(port), nil
		}
		if err == nil {
			_ = unix.Close(lock)
		}
	}
	return 0, fmt.Errorf("no TCP port from %d up is free on this node", firstPort)
}

// isFree binds without SO_REUSEADDR, as the most demanding program would. A family that the machine lacks has no port in use.
func isFree(family int, address unix.Sockaddr) bool {
	socket, err := bind(family, address)
	if err == nil {
		_ = unix.Close(socket)
	}
	return !errors.Is(err, unix.EADDRINUSE)
}

// bind returns a socket that does not listen, and that a program inherits.
func bind(family int, address unix.Sockaddr) (int, error) {
	socket, err := unix.Socket(family, unix.SOCK_STREAM, 0)
	if err != nil {
		return 0, err
	}
	if err := unix.Bind(socket, address); err != nil {
		_ = unix.Close(socket)
		return 0, err
	}
	return socket, nil
}
