package telemetry

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

func TestPeekSkipsOnlyEventsThatEndNoSpan(t *testing.T) {
	granted := func(master bool) *api.Event {
		return &api.Event{Body: &api.Event_ContainerGranted{ContainerGranted: &api.ContainerGranted{Demand: &api.DemandKey{Master: master}}}}
	}
	for _, c := range []struct {
		event  *api.Event
		ended  string
		mayEnd bool
	}{
		{granted(true), "", true},
		{granted(false), "", false},
		{&api.Event{Body: &api.Event_ContainerRunning{}}, "", false},
		{&api.Event{Body: &api.Event_ContainerEnded{ContainerEnded: &api.ContainerEnded{ContainerId: "c7"}}}, "c7", false},
		{&api.Event{Body: &api.Event_TaskChanged{}}, "", true},
	} {
		c.event.TimeMs = 1_700_000_000_000
		encoded, err := proto.Marshal(c.event)
		require.NoError(t, err)
		ended, mayEnd := peek(encoded)
		require.Equal(t, c.ended, ended, "%v", c.event)
		require.Equal(t, c.mayEnd, mayEnd, "%v", c.event)
	}
}
