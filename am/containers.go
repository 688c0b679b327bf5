package am

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

// container is what the SDK knows of a grant. The master's lock guards it.
type container struct {
	grant *api.Grant
	task  string
	// claimed is set by the first Launch, and sent once its node may have heard of that.
	claimed, sent bool
	// warned is set while the manager wants it back.
	warned bool
	// over is set once it is released or has ended. Nothing more is said to its node.
	over      bool
	launchErr error
	// report is the newest of its task's that Next has not returned.
	report *api.TaskReport
}

func (c *container) id() string { return c.grant.GetContainerId() }

func (c *container) endedBy(completion *api.Completion) Ended {
	ended := Ended{ContainerID: c.id(), NodeID: c.grant.GetNodeId(), Task: cmp.Or(c.task, completion.GetTask()), Exit: completion.GetExit()}
	if !ended.Succeeded() && !ended.Failed() { // Otherwise the launch got through, and only its reply was lost.
		ended.LaunchErr = c.launchErr
	}
	return ended
}

// Launch runs a spec in a granted container, under a task's name. The caller must not change the
// spec afterwards. If the node refuses it or stays silent, the container is released and its Ended
// has LaunchErr. A container that the manager has warned of preemption by then is released instead.
// Launch does nothing to a container that is launched, released or ended.
func (m *Master) Launch(containerID, task string, spec *api.LaunchSpec) {
	start := &api.StartContainersRequest_Start{ContainerId: containerID, Task: text.Cut(task, maxTaskBytes), Spec: m.port.withVariables(spec)}
	encoded, err := proto.Marshal(start)
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.containers[containerID]
	if c == nil || c.claimed {
		return
	}
	c.claimed, c.task, start.Token = true, start.GetTask(), c.grant.GetToken()
	if err != nil {
		m.release(c, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the launch spec cannot be sent: %v", err))
		return
	}
	m.order(order{container: c, start: start, bytes: len(encoded) + len(start.GetToken())})
}

// Stop has a container's node end its process. A container that is not launched yet, or whose node
// does not answer, is released instead.
func (m *Master) Stop(containerID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.containers[containerID]; c != nil && c.sent {
		m.order(order{container: c})
	} else if c != nil {
		m.release(c, nil)
	}
}

// Release gives a container back to the manager, which stops it if it runs.
func (m *Master) Release(containerID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.containers[containerID]; c != nil {
		m.release(c, nil)
	}
}

func (m *Master) release(c *container, launchErr error) {
	if c.over {
		return
	}
	c.over, c.launchErr = true, launchErr
	m.outbox.release = append(m.outbox.release, c.id())
	m.outbox.sendWithin(0)
}
