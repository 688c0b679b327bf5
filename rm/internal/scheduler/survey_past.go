package scheduler

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// Recall is the Survey of a past moment, from its nodes and from the leaves that had applications. Of a leaf it
// reads the path, the counts of applications, and each partition's label, load and masters.
func Recall(past *api.Cluster, config *api.Config, nodes []*api.NodeReport, leaves []*api.QueueReport) *Survey {
	state := cluster.New()
	state.Cluster, state.Config = past, config
	s := New(state, nil)
	for _, report := range nodes {
		node := cluster.Node{Record: report.GetNode()}
		switch spec := node.Record.GetSpec(); {
		case node.Usable():
			s.partition(spec.GetLabel()).count(s.vector(spec.GetCapacity()), 1)
			s.usableNodes++
		case node.Present():
			part := s.partition(spec.GetLabel())
			part.total, part.resized = part.total.Add(s.vector(report.GetAllocated())), true
		}
	}
	counted := map[*queue]*census{}
	for _, leaf := range leaves {
		q := s.leafAt(leaf.GetPath())
		own := &census{active: leaf.GetActiveApplications(), pending: leaf.GetPendingApplications(), waiting: leaf.GetWaitingApplications()}
		for above := q; above != nil; above = above.parent {
			above.unfinished += int(own.active + own.pending)
		}
		for _, part := range leaf.GetPartitions() {
			was, l := part.GetLoad(), own.on(part.GetLabel())
			l.allocated, l.pending, l.masters = s.vector(was.GetAllocated()), s.vector(was.GetPending()), s.vector(part.GetMasters())
			l.containers, l.pendingContainers = int64(was.GetContainers()), int64(was.GetPendingContainers())
			home := s.partition(part.GetLabel()).home
			q.quotas[home.number].countActive(1)
			for in := q.quotas[home.number]; in != nil; in = in.above {
				in.used = in.used.Add(l.allocated)
			}
		}
		counted[q] = own
	}
	return s.survey(counted)
}
