package rm

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/projections"
	"github.com/clew/clew/rm/internal/leader"
)

// observed is the manager as telemetry sees it.
type observed struct {
	candidate *leader.Candidate
	views     *projections.Projections
}

func (o observed) term() *leader.Term {
	term, _ := o.candidate.Term()
	return term
}

func (o observed) Leading() bool { return o.term() != nil }

func (o observed) LogStalled() bool {
	term := o.term()
	return term != nil && term.Stalled() != nil
}

func (o observed) Committed() eventlog.Position {
	if term := o.term(); term != nil {
		return term.Committed()
	}
	return o.views.Position()
}

func (o observed) Queues() []*api.QueueStatus {
	if term := o.term(); term != nil {
		return term.Board.Queues()
	}
	return nil
}

func (o observed) Waiting() map[api.WaitReason]int {
	if term := o.term(); term != nil {
		return term.Board.Waiting()
	}
	return nil
}

func (o observed) ForeignRecords() int64 { return int64(o.views.ForeignRecords()) }
