package member

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestReservedPortsAreFreeAndNeverRepeat(t *testing.T) {
	seen := map[uint16]bool{}
	for range 300 { // Among so many, ports drawn at random would repeat.
		port, err := reservePort()
		require.NoError(t, err)
		require.False(t, seen[port], port)
		seen[port] = true
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		require.NoError(t, err)
		require.False(t, isFree(unix.AF_INET, &unix.SockaddrInet4{Port: int(port)}))
		require.NoError(t, listener.Close())
	}
}

func TestVariablesOfUnevenNodes(t *testing.T) {
	layout := Layout{Try: 2, Ports: []uint16{10, 11, 12, 13}}
	for _, node := range []string{"a:1", "b:1", "b:1", "b:1"} {
		layout.Add(node)
	}
	require.Equal(t, map[string]string{
		"RANK": "2", "WORLD_SIZE": "4", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "3", "GROUP_RANK": "1", "GROUP_WORLD_SIZE": "2",
		"MASTER_ADDR": "a", "MASTER_PORT": "10", "CLEW_GANG_PORT": "12", "CLEW_GANG_TRY": "2",
		"CLEW_GANG_PEERS": "a:10,b:11,b:12,b:13", "CLEW_GANG_PEERS_FILE": "/f",
	}, layout.variables(2, "/f"))
}

func TestPeersThatNoVariableHoldsAreLeftToTheFile(t *testing.T) {
	layout := Layout{Ports: make([]uint16, 4000)}
	for range layout.Ports {
		layout.Add(strings.Repeat("h", 40) + ":1")
	}
	require.NotContains(t, layout.variables(0, "/f"), peersVariable)
}
