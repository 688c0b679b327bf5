package rm

import (
	"context"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/projections"
	"github.com/clew/clew/rm/internal/core"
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

func (o observed) Silence() (silentNodes int, expiryPaused bool) {
	if term := o.term(); term != nil {
		silence := term.Silence()
		return silence.Silent, silence.PausesExpiry()
	}
	return 0, false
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

func (o observed) NoteExported(ctx context.Context, through eventlog.Slot) error {
	term, err := o.candidate.Term()
	if err != nil {
		return err
	}
	note := &api.TracesExported{ThroughSlot: uint64(through)}
	_, err = leader.Do(ctx, term, note, func(c *core.Core) (none struct{}, _ error) {
		c.NoteExported(note)
		return none, nil
	})
	return err
}
