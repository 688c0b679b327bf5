package scheduler

import "github.com/clew/clew/api"

// Queues describes every queue, parents before their children.
func (s *Scheduler) Queues() []*api.QueueStatus {
	s.resize()
	waiting := map[*queue]int32{}
	for _, a := range s.waits.waiting {
		for q := a.queue; q != nil; q = q.parent {
			waiting[q]++
		}
	}
	names := s.state.Names()
	var all []*api.QueueStatus
	for q := range s.root.tree() {
		var used, owed, maximum, pending resources
		for _, in := range q.quotas {
			used = used.Add(in.used)
			mayName := s.labelProblem(q.path, q.config, in.pool.partition.label) == ""
			if mayName != in.pool.borrows { // A shared label counts once, whether it is named or only borrowed.
				maximum = maximum.Add(in.maximum)
			}
			if !in.pool.borrows {
				owed, pending = owed.Add(s.shownShare(in)), pending.Add(in.pending)
			}
		}
		all = append(all, &api.QueueStatus{
			Path: q.path, Leaf: q.leaf(), State: q.state(),
			Used: names.Proto(used), Guaranteed: names.Proto(owed), Maximum: names.Proto(maximum), Pending: names.Proto(pending),
			Applications: int32(q.unfinished), WaitingApplications: waiting[q],
		})
	}
	return all
}

func (s *Scheduler) shownShare(q *quota) resources {
	if s.config.GetPolicy() == api.Policy_POLICY_FIFO {
		return q.maximum // Its one queue has every label, declared or not.
	}
	return s.owed(q)
}

func (q *queue) state() string {
	switch {
	case !q.config.GetStopped():
		return "RUNNING"
	case q.unfinished > 0:
		return "DRAINING"
	}
	return "STOPPED"
}
