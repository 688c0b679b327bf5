package agent

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"

	"github.com/clew/clew/api"
)

// A program binds its port some time after it is picked. These lie below the ports that Linux hands
// out by itself, so no outgoing connection takes one meanwhile, and above those of Hadoop and HBase.
const (
	firstPort = 20000
	lastPort  = 32767
	portTries = 1000
)

// reservePorts finds a number for each port that has none. No other agent on the machine picks one
// of them until release is called or the process ends.
func reservePorts(wanted []*api.ServiceComponent_Port) (ports map[string]int32, release func(), err error) {
	ports = map[string]int32{}
	var claims []io.Closer
	release = func() {
		for _, claim := range claims {
			_ = claim.Close()
		}
	}
	for _, port := range wanted {
		number := port.GetNumber()
		for try := 0; number == 0; try++ {
			candidate := firstPort + rand.Int32N(lastPort-firstPort+1)
			if claim, err := claimPort(candidate); err == nil {
				number, claims = candidate, append(claims, claim)
			} else if try == portTries {
				release()
				return nil, nil, fmt.Errorf("found no free port from %d to %d: %w", firstPort, lastPort, err)
			}
		}
		ports[port.GetName()] = number
	}
	return ports, release, nil
}

// claimPort takes a name in Linux's abstract namespace, which belongs to the same network as the port.
func claimPort(port int32) (io.Closer, error) {
	address := ":" + strconv.Itoa(int(port))
	claim, err := net.ListenPacket("unixgram", "@clew-port"+address)
	if err != nil {
		return nil, err
	}
	var probe io.Closer
	if probe, err = net.Listen("tcp", address); err == nil {
		_ = probe.Close()
		probe, err = net.ListenPacket("udp", address)
	}
	if err != nil {
		_ = claim.Close()
		return nil, err
	}
	_ = probe.Close()
	return claim, nil
}
