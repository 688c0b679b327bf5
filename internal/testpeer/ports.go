package testpeer

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// A broker must be told its ports, binds them seconds later, and binds them again after a restart. These lie below
// the ports that Linux hands out by itself, so that no other test's connection or listener takes one meanwhile.
const (
	firstPort = 20000
	lastPort  = 32000
)

// FreePort returns a loopback port for a peer that cannot pick its own.
func FreePort(t testing.TB) int {
	t.Helper()
	return freePorts(t, 1)
}

func freePorts(t testing.TB, count int) int {
	t.Helper()
	first, err := findPorts(count)
	require.NoError(t, err)
	return first
}

// findPorts returns the first of some consecutive free ports.
func findPorts(count int) (int, error) {
	for range 100 {
		base := firstPort + rand.IntN(lastPort-firstPort-count)
		free := 0
		for ; free < count; free++ {
			listener, err := net.Listen("tcp", loopback(base+free))
			if err != nil {
				break
			}
			_ = listener.Close()
		}
		if free == count {
			return base, nil
		}
	}
	return 0, fmt.Errorf("found no %d free ports in a row", count)
}
