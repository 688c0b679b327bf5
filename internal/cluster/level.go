package cluster

import (
	"fmt"
	"slices"

	"github.com/clew/clew/api"
)

// FeatureLevel is the newest set of events that this build reads and writes. A new log starts at it.
const FeatureLevel = 3

// kindsByLevel says which level first allows each kind of event. A level that has been released never changes.
var kindsByLevel = [FeatureLevel + 1][]EventKind{
	1: {
		"container_granted", "container_localizing", "container_running", "container_stop_requested", "container_ended",
		"ask_changed", "master_synced", "task_changed", "wait_changed", "preemption_warned", "preemption_cancelled",
		"application_id_issued", "application_id_expired", "application_submitted", "application_moved",
		"application_updated", "application_finished", "application_closed",
		"attempt_started", "master_registered", "blacklist_changed", "master_unregistered", "attempt_ended",
		"node_registered", "node_left", "node_cleaned", "node_forgotten",
		"cluster_created", "leader_elected", "config_chunk", "config_changed", "snapshot_chunk", "snapshot_written",
		"log_restored", "traces_exported",
	},
	2: {
		"tokens_revoked", "key_rotated", "keys_retired",
		"feature_level_raised", "leader_resigned",
		"node_health_changed", "node_lists_changed", "node_decommissioning", "node_recommissioned",
		"logs_kept",
	},
	3: {
		"master_state_saved", "tracking_url_changed", "container_signaled",
		"node_labels_replaced", "node_resources_updated",
	},
}

// Level returns the feature level that a kind of event needs. One that no level lists needs the newest.
func (k EventKind) Level() uint32 {
	for level, kinds := range kindsByLevel {
		if slices.Contains(kinds, k) {
			return uint32(level)
		}
	}
	return FeatureLevel
}

// Allows reports whether a kind of event may be written to the log.
func (s *State) Allows(kind EventKind) bool {
	level := s.Cluster.GetFeatureLevel()
	return level == FeatureLevel || kind.Level() <= level
}

// Require is Allows for a request. What completes "... needs feature level 2".
func (s *State) Require(kind EventKind, what string) error {
	if s.Allows(kind) {
		return nil
	}
	return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT,
		"%s needs feature level %d, and the log is at %d; once every daemon is upgraded, run `clew rmadmin -raiseFeatureLevel %[2]d`",
		what, kind.Level(), s.Cluster.GetFeatureLevel())
}

// checkLevel keeps out of the log whatever a build of the log's own level could not read.
func (s *State) checkLevel(event *api.Event) error {
	level := s.Cluster.GetFeatureLevel()
	if level == FeatureLevel || level == 0 || event.GetFeatureLevelRaised() != nil || event.GetBody() == nil {
		return nil
	}
	kind := KindOf(event)
	if event.GetNodeLeft().GetState() == nodeDecommissioned {
		kind = "node_decommissioning"
	}
	if !s.Allows(kind) {
		return fmt.Errorf("it needs feature level %d, and the log is at %d", kind.Level(), level)
	}
	return nil
}

func checkKnown(level uint32) error {
	if level > FeatureLevel {
		return fmt.Errorf("feature level %d is above this build's %d: %w", level, FeatureLevel, ErrUnknownEvent)
	}
	return nil
}

func (s *State) raiseLevel(level uint32) error {
	if err := checkKnown(level); err != nil {
		return err
	}
	if level <= s.Cluster.GetFeatureLevel() {
		return fmt.Errorf("level %d follows %d", level, s.Cluster.GetFeatureLevel())
	}
	s.Cluster.FeatureLevel = level
	return nil
}
