package projections

import (
	"cmp"
	"math/bits"

	"github.com/clew/clew/api"
)

const (
	usualPoints = 120
	maxPoints   = 1000
)

// Series returns the mean levels of some queues over each step of a period. Its work grows with the
// points, and not with the period.
func (p *Projections) Series(request *api.GetSeriesRequest, nowMs int64) (*api.GetSeriesResponse, error) {
	paths, points := request.GetQueues(), int64(cmp.Or(request.GetPoints(), usualPoints))
	period, err := newPeriod(request.GetSinceMs(), request.GetUntilMs())
	switch {
	case err != nil:
		return nil, err
	case request.GetSinceMs() < 0 || request.GetUntilMs() < 0:
		return nil, invalid("a time is negative; give milliseconds since 1970, or 0 to leave that end open")
	case points < 1 || points > maxPoints:
		return nil, invalid("a series cannot have %d points; ask for 1 to %d", points, maxPoints)
	case len(paths) > maxFilterValues:
		return nil, invalid("the request names %d queues, and the limit is %d; ask in several parts", len(paths), maxFilterValues)
	case len(paths) == 0:
		paths = []string{rootPath}
	}
	response := &api.GetSeriesResponse{}
	for _, path := range paths {
		if !isPath(path) {
			return nil, invalid("%.100q is not a queue's full path, such as root.default", path)
		}
		response.Series = append(response.Series, &api.Series{Queue: path})
	}
	reader, bornMs, err := p.tapes()
	if err != nil {
		return nil, err
	}
	response.StartMs = cmp.Or(request.GetSinceMs(), bornMs)
	response.EndMs = max(response.GetStartMs(), min(period.until, nowMs))
	response.StepMs = max(1, (response.GetEndMs()-response.GetStartMs()+points-1)/points)

	s := newSheet(queuesTape)
	var before map[string]*areas
	for fromMs, toMs := int64(-1), response.GetStartMs(); fromMs < response.GetEndMs(); fromMs, toMs = toMs, min(toMs+response.GetStepMs(), response.GetEndMs()) {
		if err := s.seek(reader, toMs); err != nil {
			return nil, p.unreadable(reader.store, err)
		}
		after := s.areasAt(toMs, paths)
		if before != nil {
			addPoint(response, before, after, toMs-fromMs)
		}
		before = after
	}
	return response, nil
}

// areasAt sums each of some queues with those below it. It also gives the cluster's capacity.
func (s *sheet) areasAt(timeMs int64, paths []string) map[string]*areas {
	sums := map[string]*areas{capacityRow: {}}
	for _, path := range paths {
		sums[path] = &areas{}
	}
	for name, row := range s.rows {
		own := row.areasAt(timeMs)
		if name == capacityRow {
			sums[capacityRow].add(&own)
		}
		for path := splitRow(name).path; path != ""; path = parentOf(path) {
			if sum := sums[path]; sum != nil {
				sum.add(&own)
			}
		}
	}
	return sums
}

func addPoint(response *api.GetSeriesResponse, before, after map[string]*areas, stepMs int64) {
	means := func(name string) (means [allLevels]float64) {
		for i, level := range averaged {
			means[level] = after[name][i].above(before[name][i]) / float64(stepMs)
		}
		return means
	}
	capacity := means(capacityRow)
	response.CapacityMb = append(response.CapacityMb, capacity[allocatedLevel])
	response.CapacityVcores = append(response.CapacityVcores, capacity[allocatedLevel+1])
	for _, s := range response.GetSeries() {
		mean := means(s.GetQueue())
		s.AllocatedMb, s.AllocatedVcores = append(s.AllocatedMb, mean[allocatedLevel]), append(s.AllocatedVcores, mean[allocatedLevel+1])
		s.PendingMb, s.PendingVcores = append(s.PendingMb, mean[pendingLevel]), append(s.PendingVcores, mean[pendingLevel+1])
		s.Containers, s.Applications = append(s.Containers, mean[containersLevel]), append(s.Applications, mean[acceptedLevel]+mean[runningLevel])
		s.WaitingApplications = append(s.WaitingApplications, mean[waitingLevel])
	}
}

// above returns by how much the amount exceeds another, or 0, as when a queue has been folded into its parent.
func (a amount) above(b amount) float64 {
	if a.compare(b) <= 0 {
		return 0
	}
	low, borrow := bits.Sub64(a.low, b.low, 0)
	return float64(a.high-b.high-borrow)*(1<<64) + float64(low)
}
