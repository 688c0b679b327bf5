package projections

import (
	"cmp"
	"fmt"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const maxReportedDemands = 100

// Report describes an application, live or long over. It leaves the progress at 0.
func (p *Projections) Report(id cluster.AppID, nowMs int64) (*api.ApplicationReport, error) {
	var report *api.ApplicationReport
	found, err := p.find(id, func(m *model, app *cluster.App) {
		if app != nil {
			report = liveReport(m.state, app, nowMs)
		}
	})
	if err != nil {
		return nil, err
	} else if report != nil {
		return report, found.addLogAggregation(report, nowMs)
	}
	record, err := found.closedRecord()
	if err != nil {
		return nil, err
	}
	report = &api.ApplicationReport{
		Application: record, Usage: proto.CloneOf(record.GetUsage()), Allocated: &api.Resource{}, Pending: &api.Resource{},
		Diagnostics: record.GetDiagnostics(), NowMs: nowMs,
	}
	return report, found.addLogAggregation(report, nowMs)
}

func liveReport(state *cluster.State, app *cluster.App, nowMs int64) *api.ApplicationReport {
	pending, pendingContainers := app.Pending()
	var demands []*api.Demand
	for _, demand := range app.Demands {
		if record := demand.Record; record.GetCount() > 0 && len(demands) < maxReportedDemands {
			demands = append(demands, proto.CloneOf(&api.Demand{
				Key: record.GetKey(), Resource: record.GetResource(), Count: record.GetCount(), Label: record.GetLabel(), Strict: record.GetStrict(), Gang: record.GetGang(),
			}))
		}
	}
	return &api.ApplicationReport{
		Demands:     demands,
		Application: proto.CloneOf(app.Record), Usage: app.UsageAt(nowMs),
		Allocated: state.Names().Proto(app.Allocated), Pending: state.Names().Proto(pending),
		Containers: int32(len(app.Containers)), PendingContainers: int32(min(pendingContainers, math.MaxInt32)),
		Diagnostics: app.Record.GetDiagnostics(), NowMs: nowMs,
	}
}

// finding is an application's trail at one moment, and the way to its pages.
type finding struct {
	trail
	id    cluster.AppID
	open  bool    // The id is issued, or the application live.
	kept  []entry // The unflushed part of its page of kept logs.
	store *store
	owner *Projections
}

// newFinding is called under the lock. The trail is nil unless it is in memory.
func (p *Projections) newFinding(m *model, id cluster.AppID, t *trail) *finding {
	found := &finding{id: id, open: m.trails[id.Sequence] != nil, kept: m.kept[int64(id.Sequence)/appsPerKeptPage], store: m.store, owner: p}
	if t != nil {
		found.trail = *t
	}
	return found
}

// find looks up an id that has been issued. If it is still open, whileOpen is called under the
// lock, with the application if it has been submitted.
func (p *Projections) find(id cluster.AppID, whileOpen func(*model, *cluster.App)) (*finding, error) {
	var found *finding
	var inMemory *trail
	err := p.read(func(m *model) error {
		if timestamp := m.state.Cluster.GetTimestampMs(); id.Cluster != timestamp {
			return notFound("%s is not of this cluster, whose ids begin with application_%d_; check which manager you are asking", id, timestamp)
		}
		if id.Sequence < 1 || id.Sequence > m.state.Cluster.GetLastApplication() {
			return notFound("%s was never issued; see the ids with: clew application -list -appStates ALL", id)
		}
		if cluster.CountSkipped(m.state.Cluster.GetSkippedApplications(), int64(id.Sequence), int64(id.Sequence)) > 0 {
			return notFound("%s is not in the log: if it was ever issued, it was lost when the log was restored", id)
		}
		inMemory = cmp.Or(m.trails[id.Sequence], m.closed[id.Sequence])
		if found = p.newFinding(m, id, inMemory); found.open {
			whileOpen(m, m.state.Apps[id])
		}
		return nil
	})
	if err != nil || inMemory != nil {
		return found, err
	}
	data, err := found.store.get(key{kind: appRow, major: int64(id.Sequence)})
	if err == nil {
		found.trail, err = decodeTrail(id.Sequence, data)
	}
	return found, found.unreadable(err)
}

func (f *finding) unreadable(cause error) error {
	if cause == nil {
		return nil
	}
	return f.owner.unreadable(f.store, fmt.Errorf("%s: %w", f.id, cause))
}

func (f *finding) unsubmitted() error {
	return notFound("%s was issued, but no application has been submitted with it", f.id)
}

// closedRecord returns the record of an application that is not live.
func (f *finding) closedRecord() (*api.Application, error) {
	if len(f.record) == 0 {
		return nil, f.unsubmitted()
	}
	record := &api.Application{}
	return record, f.unreadable(proto.Unmarshal(f.record, record))
}
