package projections

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	usualAuditEntries = 100
	maxAuditEntries   = 1000
	// maxAuditScanBytes bounds what one page passes over for a filter that matches little.
	maxAuditScanBytes = 4 << 20
)

// audited returns an event as the audit trail has it, or nil if it is part of the cluster's ordinary work.
func audited(event *api.Event) *api.Event {
	switch body := event.GetBody().(type) {
	case *api.Event_ApplicationIdIssued, *api.Event_ApplicationSubmitted, *api.Event_ConfigChunk:
		return nil
	case *api.Event_ConfigChanged:
		return &api.Event{TimeMs: event.GetTimeMs(), Actor: event.GetActor(), Cause: event.GetCause(), Body: &api.Event_ConfigChanged{
			ConfigChanged: &api.ConfigChanged{Changes: body.ConfigChanged.GetChanges()},
		}}
	case *api.Event_ClusterCreated, *api.Event_LeaderElected, *api.Event_LeaderResigned, *api.Event_LogRestored,
		*api.Event_NodeListsChanged, *api.Event_NodeDecommissioning, *api.Event_NodeRecommissioned, *api.Event_NodeLeft, *api.Event_NodeHealthChanged:
		return event
	}
	if event.GetActor().GetKind() == api.ActorKind_ACTOR_KIND_USER {
		return event
	}
	return nil
}

func (m *model) audit(c *commit, event *api.Event) {
	if event = audited(event); event == nil {
		return
	}
	if open := len(m.open[auditTape]); open == 0 || open >= segmentBytes {
		m.startSegment(auditTape, c.TimeMs)
		m.open[auditTape] = nil
	}
	m.open[auditTape] = append(m.open[auditTape], m.addFrame(auditTape, c.TimeMs, marshal(nil, &api.AuditEntry{Slot: uint64(c.Slot), Event: event}))...)
}

// auditFrame is an entry, and where on the tape it is.
type auditFrame struct {
	timeMs, offset int64
	body           []byte
}

// AuditTrail returns a page of what administrators and users did, and of the changes of leader, of
// configuration and of nodes' fitness, newest first.
func (p *Projections) AuditTrail(request *api.ListAuditTrailRequest) (*api.ListAuditTrailResponse, error) {
	period, periodErr := newPeriod(request.GetSinceMs(), request.GetUntilMs())
	size, sizeErr := pageSize(request.GetPageSize(), usualAuditEntries, maxAuditEntries)
	before, tokenErr := pageToken(request.GetPageToken())
	if err := cmp.Or(periodErr, sizeErr, tokenErr, checkKinds(request.GetKinds())); err != nil {
		return nil, err
	}
	reader, _, err := p.tapes()
	if err != nil {
		return nil, err
	}
	response, scanned, bytes := &api.ListAuditTrailResponse{}, 0, 0
	err = reader.backwards(cmp.Or(before, math.MaxInt64), period, func(frame auditFrame) (more bool, _ error) {
		entry := &api.AuditEntry{}
		if err := proto.Unmarshal(frame.body, entry); err != nil {
			return false, err
		}
		actor := entry.GetEvent().GetActor()
		matches := allows(request.GetKinds(), string(cluster.KindOf(entry.GetEvent()))) &&
			slices.Contains([]string{"", actor.GetName(), actor.GetProxy()}, request.GetActor())
		if scanned >= maxAuditScanBytes || matches && (len(response.Entries) == size || bytes >= maxPageBytes) {
			response.NextPageToken = strconv.FormatInt(frame.offset+1, 10)
			return false, nil
		}
		if scanned += len(frame.body); matches {
			response.Entries, bytes = append(response.Entries, entry), bytes+len(frame.body)
		}
		return true, nil
	})
	if err != nil {
		return nil, p.unreadable(reader.store, err)
	}
	return response, nil
}

// backwards visits the entries of a period that begin before an offset, the last first.
func (r *tapeReader) backwards(before int64, period period, visit func(auditFrame) (more bool, _ error)) error {
	number, err := r.lastSegment(auditTape, func(at start) bool { return at.offset < before && at.timeMs < period.until })
	for ; err == nil && number >= 0; number-- {
		data, offset, err := r.segment(auditTape, number)
		d := decoder{data: data}
		var frames []auditFrame
		for d.more() {
			frame := auditFrame{offset: offset + int64(d.at)}
			if frame.timeMs, frame.body = d.frame(); frame.offset < before && frame.timeMs < period.until {
				frames = append(frames, frame)
			}
		}
		if err := cmp.Or(err, d.err); err != nil {
			return err
		}
		for _, frame := range slices.Backward(frames) {
			if frame.timeMs < period.since {
				return nil
			}
			if more, err := visit(frame); !more {
				return err
			}
		}
	}
	return err
}
