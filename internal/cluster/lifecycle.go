package cluster

import (
	"fmt"
	"slices"

	"github.com/clew/clew/api"
)

// lifecycle lists the states that may follow each state.
type lifecycle[S interface {
	comparable
	fmt.Stringer
}] map[S][]S

func (l lifecycle[S]) move(state *S, next S) error {
	if !slices.Contains(l[*state], next) {
		return fmt.Errorf("%s may not follow %s", next, *state)
	}
	*state = next
	return nil
}

const (
	appAccepted = api.ApplicationState_APPLICATION_STATE_ACCEPTED
	appRunning  = api.ApplicationState_APPLICATION_STATE_RUNNING
	appFinished = api.ApplicationState_APPLICATION_STATE_FINISHED
	appFailed   = api.ApplicationState_APPLICATION_STATE_FAILED
	appKilled   = api.ApplicationState_APPLICATION_STATE_KILLED

	attemptScheduled = api.AttemptState_ATTEMPT_STATE_SCHEDULED
	attemptAllocated = api.AttemptState_ATTEMPT_STATE_ALLOCATED
	attemptLaunched  = api.AttemptState_ATTEMPT_STATE_LAUNCHED
	attemptRunning   = api.AttemptState_ATTEMPT_STATE_RUNNING
	attemptFinishing = api.AttemptState_ATTEMPT_STATE_FINISHING
	attemptFinished  = api.AttemptState_ATTEMPT_STATE_FINISHED
	attemptFailed    = api.AttemptState_ATTEMPT_STATE_FAILED
	attemptKilled    = api.AttemptState_ATTEMPT_STATE_KILLED

	containerGranted    = api.ContainerState_CONTAINER_STATE_GRANTED
	containerLocalizing = api.ContainerState_CONTAINER_STATE_LOCALIZING
	containerRunning    = api.ContainerState_CONTAINER_STATE_RUNNING
	containerStopping   = api.ContainerState_CONTAINER_STATE_STOPPING
	containerEnded      = api.ContainerState_CONTAINER_STATE_ENDED

	nodeRunning         = api.NodeState_NODE_STATE_RUNNING
	nodeUnhealthy       = api.NodeState_NODE_STATE_UNHEALTHY
	nodeDecommissioning = api.NodeState_NODE_STATE_DECOMMISSIONING
	nodeDecommissioned  = api.NodeState_NODE_STATE_DECOMMISSIONED
	nodeLost            = api.NodeState_NODE_STATE_LOST
	nodeShutDown        = api.NodeState_NODE_STATE_SHUTDOWN
)

var appLifecycle = lifecycle[api.ApplicationState]{
	appAccepted: {appRunning, appFailed, appKilled},
	appRunning:  {appAccepted, appFinished, appFailed, appKilled},
}

var attemptLifecycle = lifecycle[api.AttemptState]{
	attemptScheduled: {attemptAllocated, attemptFailed, attemptKilled},
	// A quick master registers before its node has reported the launch.
	attemptAllocated: {attemptLaunched, attemptRunning, attemptFailed, attemptKilled},
	attemptLaunched:  {attemptRunning, attemptFailed, attemptKilled},
	attemptRunning:   {attemptFinishing, attemptFailed, attemptKilled},
	attemptFinishing: {attemptFinished},
}

var containerLifecycle = lifecycle[api.ContainerState]{
	containerGranted:    {containerLocalizing, containerStopping, containerEnded},
	containerLocalizing: {containerRunning, containerStopping, containerEnded},
	containerRunning:    {containerStopping, containerEnded},
	containerStopping:   {containerEnded},
}

// A node is RUNNING after it registers afresh, whether it is new or had left.
var nodeLifecycle = lifecycle[api.NodeState]{
	nodeRunning:         {nodeUnhealthy, nodeDecommissioning, nodeDecommissioned, nodeLost, nodeShutDown},
	nodeUnhealthy:       {nodeRunning, nodeDecommissioning, nodeDecommissioned, nodeLost, nodeShutDown},
	nodeDecommissioning: {nodeRunning, nodeUnhealthy, nodeDecommissioned, nodeLost, nodeShutDown},
	nodeLost:            {nodeDecommissioned},
	nodeShutDown:        {nodeDecommissioned},
}
