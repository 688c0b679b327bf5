package projections

import (
	"cmp"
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
	finding  *finding // Of one that is live.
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
	if filter.only != (cluster.AppID{}) {
		return p.listOne(filter, nowMs)
	}

	// One more than fits is fetched, to know whether there is a next page.
	var found []listed
	var index *indexView
	var newest cluster.AppID
	err = p.read(func(m *model) error {
		newest = m.appID(m.state.Cluster.GetLastApplication())
		index = m.indexView()
		if before > 0 {
			newest.Sequence = int32(min(before-1, int64(newest.Sequence)))
		}
		found = p.listLive(m, filter, newest.Sequence, size+1, nowMs)
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, live := range found {
		if err := live.finding.addLogAggregation(live.report, nowMs); err != nil {
			return nil, err
		}
	}
	if !filter.liveOnly() {
		closed, err := p.listClosed(index, filter, newest, size+1, nowMs)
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

func (p *Projections) listOne(filter *filter, nowMs int64) (*api.ListApplicationsResponse, error) {
	switch report, err := p.Report(filter.only, nowMs); {
	case err == nil && filter.matches(report.GetApplication()):
		return &api.ListApplicationsResponse{Reports: []*api.ApplicationReport{report}}, nil
	case err == nil || api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND:
		return &api.ListApplicationsResponse{}, nil
	default:
		return nil, err
	}
}

func (p *Projections) listLive(m *model, filter *filter, newest int32, count int, nowMs int64) (found []listed) {
	var apps []*cluster.App
	for id, app := range m.state.Apps {
		if id.Sequence <= newest && filter.matches(app.Record) {
			apps = append(apps, app)
		}
	}
	slices.SortFunc(apps, func(a, b *cluster.App) int { return b.ID.Compare(a.ID) })
	for _, app := range apps[:min(count, len(apps))] {
		found = append(found, listed{app.ID.Sequence, liveReport(m.state, app, nowMs), p.newFinding(m, app.ID, m.trails[app.ID.Sequence])})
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
			if found = append(found, listed{sequence: sequence, report: report}); len(found) == count {
				return found, nil
			}
		}
	}
	return found, nil
}
