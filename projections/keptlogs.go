package projections

import (
	"errors"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	// Nodes send logs after an application has closed too, so their counts are not in its row. A page has
	// an entry for each commit and application.
	appsPerKeptPage = 64
	// keepPatienceMs is YARN's default for the time after which logs that have not come are overdue.
	keepPatienceMs = 10 * 60 * 1000
)

func (m *model) noteKept(c *commit, kept *api.LogsKept) {
	id, err := cluster.ParseAppID(kept.GetApplicationId())
	if err != nil || id != m.appID(id.Sequence) {
		return
	}
	page, number := int64(id.Sequence)/appsPerKeptPage, int64(c.Slot)*appsPerKeptPage+int64(id.Sequence)%appsPerKeptPage
	var count encoder
	count.int(int64(kept.GetContainers()))
	// No query has seen the entries of this commit, so one of them may be added to.
	entries := m.kept[page]
	for at := len(entries) - 1; at >= 0 && entries[at].number/appsPerKeptPage == int64(c.Slot); at-- {
		if entries[at].number == number {
			entries[at].data = append(entries[at].data, count...)
			return
		}
	}
	m.kept[page] = append(entries, entry{number, count})
}

// keptContainers counts the containers whose logs have reached the store.
func (f *finding) keptContainers() (int64, error) {
	counts := map[int64]int64{} // The store may have the unflushed entries by now.
	take := func(entries []entry) {
		for _, e := range entries {
			if e.number%appsPerKeptPage == int64(f.id.Sequence)%appsPerKeptPage {
				counts[e.number] = 0
				for d := (decoder{data: e.data}); d.more(); {
					counts[e.number] += d.int()
				}
			}
		}
	}
	take(f.kept)
	err := f.store.view(key{kind: keptPage, major: int64(f.id.Sequence) / appsPerKeptPage}, func(page []byte) error {
		d := decoder{data: page}
		take(d.entries())
		return d.err
	})
	if err != nil && !errors.Is(err, errMissing) {
		return 0, f.unreadable(err)
	}
	var sum int64
	for _, count := range counts {
		sum += count
	}
	return sum, nil
}

func (f *finding) addLogAggregation(report *api.ApplicationReport, nowMs int64) error {
	if report.LogAggregation = api.LogAggregation_LOG_AGGREGATION_NOT_START; f.launched == 0 {
		return nil
	}
	kept, err := f.keptContainers()
	switch app := report.GetApplication(); {
	case app.GetClosedMs() != 0 && kept >= f.launched:
		report.LogAggregation = api.LogAggregation_LOG_AGGREGATION_SUCCEEDED
	case app.GetClosedMs() != 0 && nowMs-app.GetClosedMs() > keepPatienceMs:
		report.LogAggregation = api.LogAggregation_LOG_AGGREGATION_TIME_OUT
	case kept > 0 || cluster.Finished(app):
		report.LogAggregation = api.LogAggregation_LOG_AGGREGATION_RUNNING
	}
	return err
}
