package cluster

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// ErrUnknownEvent is the answer to an event from a newer release.
var ErrUnknownEvent = errors.New("unknown event; run a clew as new as the one that wrote the log")

// Apply changes the state by one event. An error means that the event breaks a lifecycle or an
// invariant, and the state must then be dropped.
func (s *State) Apply(event *api.Event) error {
	err := s.checkLevel(event)
	if err == nil {
		err = s.apply(event)
	}
	if s.draft.demand, s.draft.node = nil, nil; err != nil {
		return fmt.Errorf("%s: %w", KindOf(event), err)
	}
	if actor := event.GetActor(); actor.GetKind() == api.ActorKind_ACTOR_KIND_NODE && actor.GetSequence() != 0 {
		return s.noteReport(actor)
	}
	return nil
}

// ApplyCommit applies the payload of one commit, and returns its events.
func (s *State) ApplyCommit(slot uint64, timeMs int64, payload []byte) ([]*api.Event, error) {
	var batch api.EventBatch
	if err := proto.Unmarshal(payload, &batch); err != nil {
		return nil, fmt.Errorf("slot %d: %w", slot, err)
	}
	for _, event := range batch.GetEvents() {
		if err := s.Apply(event); err != nil {
			return nil, fmt.Errorf("slot %d: %w", slot, err)
		}
	}
	s.Advance(slot, timeMs)
	return batch.GetEvents(), nil
}

func (s *State) apply(event *api.Event) error {
	at := event.GetTimeMs()
	switch body := event.GetBody().(type) {
	case *api.Event_ContainerGranted:
		return s.grantContainer(at, body.ContainerGranted)
	case *api.Event_ContainerLocalizing:
		return s.localizeContainer(at, body.ContainerLocalizing)
	case *api.Event_ContainerRunning:
		return s.runContainer(at, body.ContainerRunning)
	case *api.Event_ContainerStopRequested:
		return s.stopContainer(body.ContainerStopRequested)
	case *api.Event_ContainerEnded:
		return s.endContainer(at, body.ContainerEnded)
	case *api.Event_PreemptionWarned:
		return s.setPreemption(body.PreemptionWarned.GetContainerId(), body.PreemptionWarned.GetPreemption())
	case *api.Event_PreemptionCancelled:
		return s.setPreemption(body.PreemptionCancelled.GetContainerId(), nil)
	case *api.Event_ContainerSignaled:
		return s.signalContainer(body.ContainerSignaled)

	case *api.Event_AskChanged:
		return onAttempt(s, at, body.AskChanged, s.changeAsk)
	case *api.Event_MasterSynced:
		return onAttempt(s, at, body.MasterSynced, s.syncMaster)
	case *api.Event_TaskChanged:
		return onAttempt(s, at, body.TaskChanged, s.noteTask)
	case *api.Event_BlacklistChanged:
		return onAttempt(s, at, body.BlacklistChanged, s.changeBlacklist)
	case *api.Event_AttemptStarted:
		return s.startAttempt(at, body.AttemptStarted)
	case *api.Event_MasterRegistered:
		return onAttempt(s, at, body.MasterRegistered, s.registerMaster)
	case *api.Event_TrackingUrlChanged:
		return onAttempt(s, at, body.TrackingUrlChanged, changeTrackingURL)
	case *api.Event_MasterUnregistered:
		return onAttempt(s, at, body.MasterUnregistered, s.unregisterMaster)
	case *api.Event_MasterStateSaved:
		return onAttempt(s, at, body.MasterStateSaved, saveState)
	case *api.Event_AttemptEnded:
		return onAttempt(s, at, body.AttemptEnded, s.endAttempt)

	case *api.Event_ApplicationIdIssued:
		return s.issueID(at, body.ApplicationIdIssued)
	case *api.Event_ApplicationIdExpired:
		_, err := s.useID(body.ApplicationIdExpired.GetApplicationId())
		return err
	case *api.Event_ApplicationSubmitted:
		return s.submitApp(at, body.ApplicationSubmitted)
	case *api.Event_ApplicationMoved:
		return onUnfinishedApp(s, at, body.ApplicationMoved, moveApp)
	case *api.Event_ApplicationUpdated:
		return onUnfinishedApp(s, at, body.ApplicationUpdated, updateApp)
	case *api.Event_WaitChanged:
		return onUnfinishedApp(s, at, body.WaitChanged, changeWait)
	case *api.Event_ApplicationFinished:
		return onUnfinishedApp(s, at, body.ApplicationFinished, s.finishApp)
	case *api.Event_ApplicationClosed:
		return s.closeApp(at, body.ApplicationClosed)

	case *api.Event_NodeRegistered:
		return s.registerNode(at, body.NodeRegistered.GetSpec())
	case *api.Event_NodeLeft:
		return s.leaveNode(at, body.NodeLeft)
	case *api.Event_LogsKept:
		_, err := s.node(body.LogsKept.GetNodeId())
		return err
	case *api.Event_NodeCleaned:
		return s.cleanNode(body.NodeCleaned)
	case *api.Event_NodeForgotten:
		return s.forgetNode(body.NodeForgotten)
	case *api.Event_NodeHealthChanged:
		return onPresentNode(s, at, body.NodeHealthChanged, s.changeHealth)
	case *api.Event_NodeDecommissioning:
		return onPresentNode(s, at, body.NodeDecommissioning, s.decommissionNode)
	case *api.Event_NodeRecommissioned:
		return onPresentNode(s, at, body.NodeRecommissioned, s.recommissionNode)
	case *api.Event_NodeLabelsReplaced:
		return s.replaceNodeLabels(body.NodeLabelsReplaced)
	case *api.Event_NodeResourcesUpdated:
		return s.updateNodeResources(body.NodeResourcesUpdated)
	case *api.Event_NodeListsChanged:
		s.Cluster.NodeLists = body.NodeListsChanged.GetLists()
		return nil

	case *api.Event_TokensRevoked:
		return s.revokeTokens(at, body.TokensRevoked)
	case *api.Event_KeyRotated:
		return s.rotateKey(at, body.KeyRotated)
	case *api.Event_KeysRetired:
		return s.retireKeys(at, body.KeysRetired)

	case *api.Event_ClusterCreated:
		return s.createCluster(body.ClusterCreated)
	case *api.Event_LeaderElected:
		return s.electLeader(body.LeaderElected)
	case *api.Event_LeaderResigned:
		s.Cluster.Resignation = &api.Resignation{SuccessorId: body.LeaderResigned.GetSuccessorId()}
		return nil
	case *api.Event_FeatureLevelRaised:
		return s.raiseLevel(body.FeatureLevelRaised.GetLevel())
	case *api.Event_LogRestored:
		return s.skipApplications(body.LogRestored)
	case *api.Event_ConfigChunk:
		return s.addConfigChunk(body.ConfigChunk)
	case *api.Event_ConfigChanged:
		return s.changeConfig(body.ConfigChanged)
	case *api.Event_TracesExported:
		s.Cluster.ExportedSlot = body.TracesExported.GetThroughSlot()
		return nil
	case *api.Event_SnapshotChunk, *api.Event_SnapshotWritten:
		return nil
	}
	return ErrUnknownEvent
}
