package projections

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	usualAppsListed = 100
	maxAppsListed   = 1000
)

// listed is a report with its place in the order.
type listed struct {
	sequence int32
	report   *api.ApplicationReport
}

// ListApplications returns a page of the applications that match, live and closed, newest first.
// A queue may be named by its path or by the end of it, and a type in either case.
func (p *Projections) ListApplications(request *api.ListApplicationsRequest, nowMs int64) (*api.ListApplicationsResponse, error) {
	request = cmp.Or(request, &api.ListApplicationsRequest{})
	filter, err := newFilter(request)
	if err != nil {
		return nil, err
	}
	size, err := pageSize(request.GetPageSize(), usualAppsListed, maxAppsListed)
	if err != nil {
		return nil, err
	}
	before, err := pageToken(request.GetPageToken())
	if err != nil {
		return nil, err
	}

	// One more than fits is fetched, to know whether there is a next page.
	var found []listed
	var index indexView
	var newest cluster.AppID
	err = p.read(func(m *model) error {
		newest = m.appID(m.state.Cluster.GetLastApplication())
		index = indexView{store: m.store, last: newest.Sequence, open: map[int64][]int32{}, unflushed: maps.Clone(m.index)}
		index.skipped = m.state.Cluster.GetSkippedApplications() // It only grows, at its end.
		for sequence := range m.trails {
			index.open[indexPageOf(sequence)] = append(index.open[indexPageOf(sequence)], sequence)
		}
		if before > 0 {
			newest.Sequence = int32(min(before-1, int64(newest.Sequence)))
		}
		found = listLive(m.state, filter, newest.Sequence, size+1, nowMs)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !filter.liveOnly() {
		closed, err := p.listClosed(&index, filter, newest, size+1, nowMs)
		if err != nil {
			return nil, err
		}
		found = append(found, closed...)
		slices.SortFunc(found, func(a, b listed) int { return cmp.Compare(b.sequence, a.sequence) })
	}

	response, bytes := &api.ListApplicationsResponse{}, 0
	for i, next := range found {
		if i == size || bytes >= maxPageBytes {
			response.NextPageToken = strconv.Itoa(int(found[i-1].sequence))
			break
		}
		response.Reports, bytes = append(response.Reports, next.report), bytes+proto.Size(next.report)
	}
	return response, nil
}

func listLive(state *cluster.State, filter *filter, newest int32, count int, nowMs int64) (found []listed) {
	var apps []*cluster.App
	for id, app := range state.Apps {
		if id.Sequence <= newest && filter.matches(app.Record) {
			apps = append(apps, app)
		}
	}
	slices.SortFunc(apps, func(a, b *cluster.App) int { return b.ID.Compare(a.ID) })
	for _, app := range apps[:min(count, len(apps))] {
		found = append(found, listed{app.ID.Sequence, liveReport(state, app, nowMs)})
	}
	return found
}

func (p *Projections) listClosed(index *indexView, filter *filter, newest cluster.AppID, count int, nowMs int64) (found []listed, _ error) {
	// Most lists are filled from the newest page. One that is not reads ever more pages at a time.
	for page, pages := indexPageOf(newest.Sequence), int64(1); page >= 0; page, pages = page-pages, min(2*pages, maxPagesAtOnce) {
		candidates, err := index.scan(page, min(pages, page+1), filter)
		if err != nil {
			return nil, p.unreadable(index.store, err)
		}
		for _, sequence := range candidates {
			if sequence > newest.Sequence {
				continue
			}
			report, err := p.Report(cluster.AppID{Cluster: newest.Cluster, Sequence: sequence}, nowMs)
			if err != nil {
				return nil, err
			}
			if !filter.matches(report.GetApplication()) {
				continue
			}
			if found = append(found, listed{sequence, report}); len(found) == count {
				return found, nil
			}
		}
	}
	return found, nil
}
