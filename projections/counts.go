package projections

import (
	"encoding/binary"
	"strings"

	"github.com/clew/clew/api"
)

// CountApplications counts all history by state. That is at hand for the whole; for types it takes one pass over the index.
func (p *Projections) CountApplications(request *api.CountApplicationsRequest) (*api.CountApplicationsResponse, error) {
	if types := len(request.GetTypes()); types > maxFilterValues {
		return nil, invalid("the request names %d types, and the limit is %d; ask in several parts", types, maxFilterValues)
	}
	byQueue, err := p.Counts()
	if err != nil {
		return nil, err
	}
	response := &api.CountApplicationsResponse{All: byQueue[rootPath], ByType: map[string]*api.ApplicationCounts{}}
	byHash := map[uint64]*api.ApplicationCounts{}
	for _, name := range request.GetTypes() {
		counts := &api.ApplicationCounts{}
		response.ByType[strings.ToLower(name)], byHash[hashType(name)] = counts, counts
	}
	if len(byHash) == 0 {
		return response, nil
	}
	count := func(hash uint64, state api.ApplicationState) {
		if counts := byHash[hash]; counts != nil {
			addCount(counts, state, 1)
		}
	}
	var index *indexView
	err = p.read(func(m *model) error {
		index = m.indexView()
		for _, app := range m.state.Apps {
			count(hashType(app.Record.GetSubmission().GetType()), app.Record.GetState())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for page := range indexPageOf(index.last) + 1 {
		err := index.visit(indexPage, page, func(_ int64, summary []byte) {
			if len(summary) > queueAt {
				count(binary.LittleEndian.Uint64(summary[typeAt:]), api.ApplicationState(summary[stateAt]))
			}
		})
		if err != nil {
			return nil, p.unreadable(index.store, err)
		}
	}
	return response, nil
}
