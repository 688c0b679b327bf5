package service

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/am/service/internal/core"
	"github.com/clew/clew/api"
)

// view is what callers are told of a service after one decision. It never changes.
type view struct {
	// Both are nil until the inherited instances have called.
	status    *api.ServiceStatus
	endpoints *api.ListEndpointsResponse
	// outdated is closed when the next view takes its place.
	outdated chan struct{}
}

func newView() *view { return &view{outdated: make(chan struct{})} }

func (v *view) next(c *core.Core) *view {
	next := newView()
	if !c.Recovering() {
		next.status, next.endpoints = c.Status(), listing(c.Endpoints())
	}
	close(v.outdated)
	return next
}

func listing(endpoints []*api.ServiceEndpoint) *api.ListEndpointsResponse {
	list := &api.ListEndpointsResponse{Endpoints: endpoints}
	list.Digest = digest(list)
	return list
}

// digest depends on the content alone, so it means the same to the next master.
func digest(message proto.Message) string {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(message) // All its text is UTF-8.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:12])
}

// summarize puts a service's status in the form that all masters share.
func summarize(status *api.ServiceStatus) *api.MasterStatus {
	if status == nil {
		return &api.MasterStatus{Summary: "The master is taking over the instances."}
	}
	summary := &api.MasterStatus{Progress: 1}
	var ready, count int32
	for _, component := range status.GetComponents() {
		phase := &api.Phase{Name: component.GetName(), Tasks: component.GetCount(), Progress: float32(component.GetReady()) / float32(max(component.GetCount(), 1))}
		restarts := map[string]int32{} // An instance and its replacement have the same count.
		for _, instance := range component.GetInstances() {
			phase.Failed += instance.GetRestarts() - restarts[instance.GetName()]
			if restarts[instance.GetName()] = instance.GetRestarts(); instance.GetContainerId() != "" {
				phase.Running++
			} else if instance.GetPhase() == api.InstancePhase_INSTANCE_PHASE_SUCCEEDED {
				phase.Succeeded++
			}
		}
		summary.Phases, ready, count = append(summary.Phases, phase), ready+component.GetReady(), count+component.GetCount()
	}
	if count > 0 {
		summary.Progress = float32(ready) / float32(count)
	}
	phase := strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(status.GetPhase().String(), "SERVICE_PHASE_"), "_", " "))
	summary.Summary = fmt.Sprintf("%s, version %d, is %s: %d of %d instances are ready.", status.GetName(), status.GetVersion(), phase, ready, count)
	return summary
}
