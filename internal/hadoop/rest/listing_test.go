package rest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
)

const (
	pastApplications = 1_000_000
	// The first application of longHistory still runs, and so does this one.
	newerRunning = pastApplications - 5
	// longLived finished last of all.
	longLived = 7
)

// longHistory makes up its applications as they are asked for. Each was submitted at its number, in
// milliseconds, and nearly all finished at once.
type longHistory struct {
	apiconnect.ClientServiceHandler
	apiconnect.OperatorServiceHandler
	served, failAfter int
}

func (h *longHistory) GetCluster(context.Context, *connect.Request[api.GetClusterRequest]) (*connect.Response[api.GetClusterResponse], error) {
	return connect.NewResponse(&api.GetClusterResponse{}), nil
}

func (h *longHistory) ListApplications(_ context.Context, r *connect.Request[api.ListApplicationsRequest]) (*connect.Response[api.ListApplicationsResponse], error) {
	if h.failAfter > 0 && h.served >= h.failAfter {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_NOT_LEADER, "deposed")
	}
	page, next := &api.ListApplicationsResponse{}, pastApplications
	if r.Msg.GetPageToken() != "" {
		next, _ = strconv.Atoi(r.Msg.GetPageToken())
	}
	for ; next >= max(1, int(r.Msg.GetSinceMs())) && page.GetNextPageToken() == ""; next-- {
		state, finishedMs := api.ApplicationState_APPLICATION_STATE_FINISHED, int64(next)
		switch next {
		case 1, newerRunning:
			state, finishedMs = api.ApplicationState_APPLICATION_STATE_RUNNING, 0
		case longLived:
			finishedMs = pastApplications + 1
		}
		if !slices.Contains(r.Msg.GetStates(), state) || finishedMs < r.Msg.GetFinishedSinceMs() {
			continue
		} else if len(page.GetReports()) == int(r.Msg.GetPageSize()) {
			page.NextPageToken = strconv.Itoa(next)
		} else {
			app := &api.Application{Id: cluster.AppID{Sequence: int32(next)}.String(), State: state, SubmittedMs: int64(next), FinishedMs: finishedMs}
			page.Reports, h.served = append(page.Reports, &api.ApplicationReport{Application: app}), h.served+1
		}
	}
	return connect.NewResponse(page), nil
}

func (h *longHistory) list(t *testing.T, query string) (numbers []int, _ error) {
	m := &manager{Manager: &adapter.Manager{Client: h, Operator: h}}
	server := httptest.NewServer(router("", map[string]methods{"/apps": get(m.applications)},
		func(x *exchange, handle func(*exchange) error) error { return handle(x) }))
	defer server.Close()
	response, err := http.Get(server.URL + "/apps?" + query)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	var list struct {
		Apps struct{ App []struct{ StartedTime int } }
	}
	require.NoError(t, json.Unmarshal(body, &list))
	for _, app := range list.Apps.App {
		numbers = append(numbers, app.StartedTime)
	}
	return numbers, nil
}

func newest(count int) (numbers []int) {
	for i := range count {
		numbers = append(numbers, pastApplications-i)
	}
	return numbers
}

func TestAListWithNoBoundHoldsWhatYARNWouldRemember(t *testing.T) {
	history := &longHistory{}
	numbers, err := history.list(t, "")
	require.NoError(t, err)
	require.Equal(t, append(newest(usualFinished+1), 1, longLived), numbers)
	require.Less(t, history.served, 4*pageSize) // Two pages to find the newest, and one to find those that finished since.
}

func TestALimitOrAPeriodReachesFurtherBack(t *testing.T) {
	for query, count := range map[string]int{"limit=3": 3, "limit=2500": 2500, "startedTimeBegin=998001": 2000} {
		history := &longHistory{}
		numbers, err := history.list(t, query)
		require.NoError(t, err)
		require.Equal(t, newest(count), numbers, query)
		require.Less(t, history.served, count+pageSize, query)
	}
}

func TestAListThatFailsHalfwayBreaksTheConnection(t *testing.T) {
	_, err := (&longHistory{failAfter: pageSize}).list(t, "limit=5000")
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
