package agent

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/clew/clew/am/service/internal/core"
	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/text"
)

const (
	callTimeout = core.HoldTime + 3*time.Second
	// minStartPatience outlasts the replacing of a master whose node is lost.
	minStartPatience = time.Minute
	// restPerEndpoint slows the lookups of a large service, where every change is news to every instance.
	restPerEndpoint = time.Millisecond
	maxRest         = 2 * time.Second
	maxDetailBytes  = 256
)

// link keeps one call to the master open. It carries the report there, and endpoints and the order to stop back.
type link struct {
	master      apiconnect.ServiceMasterServiceClient
	containerID string
	folder      *folder
	// endpoints holds the newest list that nobody has taken.
	endpoints chan []*api.ServiceEndpoint
	stopped   chan struct{}

	mu      sync.Mutex
	current *api.InstanceReport
	last    bool
	// interrupt ends the call that carries an older report.
	interrupt context.CancelFunc
}

func newLink(master apiconnect.ServiceMasterServiceClient, containerID string, ports map[string]int32, folder *folder) *link {
	return &link{master: master, containerID: containerID, folder: folder, endpoints: make(chan []*api.ServiceEndpoint, 1), stopped: make(chan struct{}),
		current: &api.InstanceReport{Number: 1, Phase: api.InstancePhase_INSTANCE_PHASE_STARTING, Ports: ports}, interrupt: func() {}}
}

func (l *link) report(phase api.InstancePhase, detail string) { l.set(phase, detail, false) }

// reportLast makes a report that no check which is still under way can replace.
func (l *link) reportLast(phase api.InstancePhase) { l.set(phase, "", true) }

func (l *link) set(phase api.InstancePhase, detail string, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if detail = text.Cut(detail, maxDetailBytes); !l.last && (phase != l.current.GetPhase() || detail != l.current.GetDetail()) {
		l.current = &api.InstanceReport{Number: l.current.GetNumber() + 1, Phase: phase, Ports: l.current.GetPorts(), Detail: detail}
		l.interrupt()
	}
	l.last = l.last || last
}

func (l *link) run(ctx context.Context) {
	stop, digest := sync.OnceFunc(func() { close(l.stopped) }), ""
	for ctx.Err() == nil {
		call, interrupt := context.WithCancel(ctx)
		l.mu.Lock()
		request := &api.SyncInstanceRequest{ContainerId: l.containerID, Report: l.current, Digest: digest}
		l.interrupt = interrupt
		l.mu.Unlock()
		response, err := rpc.Call(call, callTimeout, 0, l.master.SyncInstance, request)
		rest := time.Duration(0)
		if list := response.GetEndpoints(); list != nil {
			digest, rest = list.GetDigest(), min(time.Duration(len(list.GetEndpoints()))*restPerEndpoint, maxRest)
			l.publish(list.GetEndpoints())
		}
		if response.GetStop() {
			stop()
		}
		if err != nil || response.GetStop() {
			rest = 250 * time.Millisecond
		}
		select {
		case <-time.After(rest):
		case <-call.Done():
		}
		interrupt()
	}
}

func (l *link) publish(endpoints []*api.ServiceEndpoint) {
	if err := l.folder.write(endpoints); err != nil {
		fmt.Fprintf(os.Stderr, "clew: the endpoints in $CLEW_ENDPOINTS are out of date: %v\n", err)
	}
	select {
	case <-l.endpoints:
	default:
	}
	l.endpoints <- endpoints
}
