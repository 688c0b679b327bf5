package cluster

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

func (s *State) createCluster(e *api.ClusterCreated) error {
	if s.Cluster.GetTimestampMs() != 0 {
		return errors.New("the cluster exists already")
	}
	if err := checkKnown(e.GetFeatureLevel()); err != nil {
		return err
	}
	s.Cluster.TimestampMs, s.Cluster.FeatureLevel, s.Cluster.KeyId = e.GetTimestampMs(), e.GetFeatureLevel(), e.GetKeyId()
	return nil
}

// NextEpoch returns the epoch of the next leader.
func (s *State) NextEpoch() uint32 {
	if s.Cluster.GetLeader() == nil {
		return 0
	}
	return s.Cluster.GetEpoch() + 1
}

func (s *State) electLeader(e *api.LeaderElected) error {
	if e.GetEpoch() != s.NextEpoch() {
		return fmt.Errorf("epoch %d, where %d is next", e.GetEpoch(), s.NextEpoch())
	}
	s.Cluster.Epoch, s.Cluster.Leader, s.Cluster.PartialConfig, s.Cluster.Resignation = e.GetEpoch(), e.GetLeader(), nil, nil
	return nil
}

func (s *State) skipApplications(e *api.LogRestored) error {
	last := s.Cluster.GetLastApplication()
	if e.GetLastApplication() <= last {
		return fmt.Errorf("ids are skipped through %d, and %d have been issued", e.GetLastApplication(), last)
	}
	s.Cluster.SkippedApplications = append(s.Cluster.SkippedApplications, &api.SequenceRange{First: last + 1, Last: e.GetLastApplication()})
	s.Cluster.LastApplication = e.GetLastApplication()
	return nil
}

// CountSkipped returns how many of the sequence numbers from first through last lie in the ranges.
func CountSkipped(ranges []*api.SequenceRange, first, last int64) (count int64) {
	for _, skipped := range ranges {
		count += max(0, min(last, int64(skipped.GetLast()))-max(first, int64(skipped.GetFirst()))+1)
	}
	return count
}

func (s *State) addConfigChunk(e *api.ConfigChunk) error {
	if e.GetOffset() == 0 {
		s.Cluster.PartialConfig = nil
	}
	if have := int64(len(s.Cluster.GetPartialConfig())); e.GetOffset() != have {
		return fmt.Errorf("a chunk at %d follows %d bytes", e.GetOffset(), have)
	}
	s.Cluster.PartialConfig = append(s.Cluster.PartialConfig, e.GetData()...)
	return nil
}

func (s *State) changeConfig(e *api.ConfigChanged) error {
	config := e.GetConfig()
	if config == nil {
		config = &api.Config{}
		if err := proto.Unmarshal(s.Cluster.GetPartialConfig(), config); err != nil {
			return err
		}
	}
	names, err := s.Names().With(config.GetResourceTypes())
	if err != nil {
		return err
	}
	s.Config, s.Cluster.ResourceNames, s.Cluster.PartialConfig = config, names, nil
	for _, observer := range s.observers {
		observer.ConfigChanged()
	}
	return nil
}
