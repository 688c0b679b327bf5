package core

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

const maxTransitionsPerCall = 2000

// ReportTransitions logs what a node has seen. A repeat, and news of a container that is no longer
// the node's, are dropped.
func (c *Core) ReportTransitions(request *api.ReportTransitionsRequest) (*api.ReportTransitionsResponse, error) {
	node, err := c.registeredNode(request.GetNodeId(), request.GetIncarnation())
	if err != nil {
		return nil, err
	}
	c.liveness.nodes[node.ID] = c.now
	if sentMs := request.GetSentMs(); sentMs != 0 && !c.timely(node.ID, sentMs) {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the report may have been held up, so its times may be stale; send it again")
	}
	return &api.ReportTransitionsResponse{}, c.takeTransitions(node, request.GetTransitions())
}

func (c *Core) takeTransitions(node *cluster.Node, transitions []*api.Transition) error {
	if len(transitions) > maxTransitionsPerCall {
		return invalid("the call has %d transitions, and the limit is %d; send them in parts", len(transitions), maxTransitionsPerCall)
	}
	if c.now < c.liveness.staleUntilMs {
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the manager was paused, so the report's times may be stale; send it again")
	}
	for _, transition := range transitions {
		if transition.GetSequence() > node.Record.GetLastReport() {
			c.takeTransition(node, transition)
		}
	}
	return nil
}

func (c *Core) takeTransition(node *cluster.Node, transition *api.Transition) {
	actor := nodeActor(node.ID, transition.GetSequence())
	find := func(idText string) (*cluster.Container, int64) {
		id, _ := cluster.ParseContainerID(idText)
		container := c.state.ContainerOn(node, id)
		if container == nil {
			return nil, 0
		}
		record := container.Record
		earliest := max(record.GetGrantedMs(), record.GetLocalizingMs(), record.GetRunningMs())
		return container, max(earliest, c.now-max(0, transition.GetAgoMs()))
	}
	switch body := transition.GetBody().(type) {
	case *api.Transition_Localizing_:
		if container, at := find(body.Localizing.GetContainerId()); container != nil && container.Record.GetLocalizingMs() == 0 {
			c.emit(actor, api.Cause_CAUSE_REQUEST, &api.Event{TimeMs: at, Body: &api.Event_ContainerLocalizing{ContainerLocalizing: &api.ContainerLocalizing{
				ContainerId: container.Record.GetId(), NodeId: string(node.ID), Task: text.Cut(body.Localizing.GetTask(), maxWordBytes),
			}}})
		}
	case *api.Transition_Running_:
		if container, at := find(body.Running.GetContainerId()); container != nil &&
			container.Record.GetLocalizingMs() != 0 && container.Record.GetRunningMs() == 0 {
			c.emit(actor, api.Cause_CAUSE_REQUEST, &api.Event{TimeMs: at, Body: &api.Event_ContainerRunning{
				ContainerRunning: &api.ContainerRunning{ContainerId: container.Record.GetId(), NodeId: string(node.ID)},
			}})
		}
	case *api.Transition_Ended_:
		if container, at := find(body.Ended.GetContainerId()); container != nil {
			c.endContainer(actor, api.Cause_CAUSE_REQUEST, container, at, reportedExit(container.Record, body.Ended.GetExit()))
		}
	case *api.Transition_LogsKept_:
		c.noteLogsKept(actor, node, body.LogsKept)
	case *api.Transition_Cleaned_:
		if app := body.Cleaned.GetApplicationId(); node.Record.GetCleanups()[app] != 0 {
			c.emit(actor, api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_NodeCleaned{
				NodeCleaned: &api.NodeCleaned{NodeId: string(node.ID), ApplicationId: app},
			}})
		}
	}
}

// reportedExit keeps a node's account of an exit within bounds. Where the manager ordered the stop,
// its own record says why and for whom.
func reportedExit(container *api.Container, reported *api.Exit) *api.Exit {
	exit := &api.Exit{
		Reason: reported.GetReason(), Code: reported.GetCode(), Signal: reported.GetSignal(),
		Diagnostics: text.Cut(reported.GetDiagnostics(), text.MaxDiagnosticsBytes), Requester: text.Cut(reported.GetRequester(), maxWordBytes),
		PeakMemoryBytes: max(0, reported.GetPeakMemoryBytes()), CpuMs: max(0, reported.GetCpuMs()),
		StdoutBytes: max(0, reported.GetStdoutBytes()), StderrBytes: max(0, reported.GetStderrBytes()),
	}
	switch exit.GetReason() {
	case api.ExitReason_EXIT_REASON_EXITED, api.ExitReason_EXIT_REASON_SIGNALED, api.ExitReason_EXIT_REASON_LAUNCH_FAILED,
		api.ExitReason_EXIT_REASON_NODE_LOST, api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER, api.ExitReason_EXIT_REASON_STATUS_LOST,
		api.ExitReason_EXIT_REASON_EXCEEDED_MEMORY:
	default:
		exit.Reason = api.ExitReason_EXIT_REASON_STATUS_LOST
		if stop := container.GetStop(); stop != nil {
			exit.Reason, exit.Requester, exit.Diagnostics = stop.GetReason(), stop.GetRequester(), stop.GetDiagnostics()
		}
	}
	return exit
}
