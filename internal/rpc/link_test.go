package rpc

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
)

// linked is a manager whose heartbeat does what the node's id says, and answers with after_order.
type linked struct {
	apiconnect.UnimplementedNodeTrackerServiceHandler
	*httptest.Server
	links       LinkServer
	refusal     error
	connections atomic.Int32
	// waiting gets a value when a call begins to wait, and left when a link is over.
	waiting, left chan struct{}
	endTokens     context.CancelCauseFunc
}

func (m *linked) Heartbeat(ctx context.Context, r *connect.Request[api.HeartbeatRequest]) (*connect.Response[api.HeartbeatResponse], error) {
	switch r.Msg.GetNodeId() {
	case "wait":
		m.waiting <- struct{}{}
		<-ctx.Done()
		return nil, ctx.Err()
	case "panic":
		panic("a bug")
	}
	return connect.NewResponse(&api.HeartbeatResponse{HeartbeatMs: int64(r.Msg.GetAfterOrder())}), m.refusal
}

// newLinked is not started yet.
func newLinked(t *testing.T, takesLinks bool) *linked {
	m := &linked{waiting: make(chan struct{}, 2*maxOpenCalls), left: make(chan struct{}, 100)}
	m.links.Logger = slog.New(slog.DiscardHandler)
	OfferServices(&m.links, m, apiconnect.UnimplementedMasterServiceHandler{})
	var tokens context.Context
	tokens, m.endTokens = context.WithCancelCause(t.Context())
	mux := http.NewServeMux()
	if takesLinks {
		mux.HandleFunc(LinkPath, func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithCancel(tokens)
			if err := m.links.Accept(ctx, func() { cancel(); m.left <- struct{}{} }, w, r); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
			}
		})
	} else {
		mux.Handle(apiconnect.NewNodeTrackerServiceHandler(m, HandlerOptions()))
	}
	m.Server = httptest.NewUnstartedServer(mux)
	m.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			m.connections.Add(1)
		}
	}
	t.Cleanup(m.Close)
	t.Cleanup(m.links.Close)
	return m
}

func startLinked(t *testing.T) (*linked, *Peer) {
	m := newLinked(t, true)
	m.Start()
	return m, peerOf(t, m.URL)
}

func peerOf(t *testing.T, urls ...string) *Peer {
	peer, err := NewPeer(urls, Credentials{})
	require.NoError(t, err)
	t.Cleanup(peer.Close)
	return peer
}

func beat(ctx context.Context, peer *Peer, nodeID string) error {
	_, err := DialTracker(peer).Heartbeat(ctx, connect.NewRequest(&api.HeartbeatRequest{NodeId: nodeID}))
	return err
}

// leaveWaiting returns the error of a call that has begun to wait, once it has one.
func leaveWaiting(ctx context.Context, m *linked, peer *Peer) <-chan error {
	result := make(chan error, 1)
	go func() { result <- beat(ctx, peer, "wait") }()
	<-m.waiting
	return result
}

func TestCallsShareOneLinkAndEachGetsItsOwnAnswer(t *testing.T) {
	for _, secure := range []bool{false, true} {
		m := newLinked(t, true)
		if m.EnableHTTP2 = secure; secure {
			m.StartTLS()
		} else {
			m.Start()
		}
		peer := peerOf(t, m.URL)
		if secure {
			peer.transport.TLSClientConfig = m.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
			peer.transport.TLSClientConfig.NextProtos = nil
		}
		var group errgroup.Group
		group.SetLimit(maxOpenCalls)
		answers := make([]int64, 500)
		for i := range answers {
			group.Go(func() error {
				response, err := Call(t.Context(), time.Minute, 0, DialTracker(peer).Heartbeat, &api.HeartbeatRequest{AfterOrder: uint64(i), Unhealthy: strings.Repeat("x", 10*i)})
				answers[i] = response.GetHeartbeatMs()
				return err
			})
		}
		require.NoError(t, group.Wait())
		for i, answer := range answers {
			require.EqualValues(t, i, answer)
		}
		require.EqualValues(t, 1, m.connections.Load())
	}
}

func TestEveryKindOfErrorCrossesALink(t *testing.T) {
	for number := 1; number < len(api.ErrorKind_name); number++ {
		m := newLinked(t, true)
		m.refusal = api.Errorf(api.ErrorKind(number), "why, and what to do")
		m.Start()
		err := beat(t.Context(), peerOf(t, m.URL), "")
		require.Equal(t, api.ErrorKind(number), api.KindOf(err))
		require.EqualError(t, err, "why, and what to do")
	}
}

func TestAManagerWithoutLinksIsCalledByConnect(t *testing.T) {
	older := newLinked(t, false)
	older.Start()
	response, err := Call(t.Context(), time.Minute, 0, DialTracker(peerOf(t, older.URL)).Heartbeat, &api.HeartbeatRequest{AfterOrder: 7})
	require.NoError(t, err)
	require.EqualValues(t, 7, response.GetHeartbeatMs())
}

func TestALinkMovesPastDeadServersAndStandbys(t *testing.T) {
	dead, _ := startLinked(t)
	dead.Close()
	standby := newLinked(t, true)
	standby.refusal = api.Errorf(api.ErrorKind_ERROR_KIND_NOT_LEADER, "standby")
	standby.Start()
	leader, _ := startLinked(t)
	_, err := Call(t.Context(), time.Minute, time.Minute, DialTracker(peerOf(t, dead.URL, standby.URL, leader.URL)).Heartbeat, &api.HeartbeatRequest{})
	require.NoError(t, err)
	<-standby.left // A standby does not keep a link of every node.
}

func TestACallThatIsGivenUpLeavesItsLinkButOneThatTimesOutEndsIt(t *testing.T) {
	m, peer := startLinked(t)
	ctx, giveUp := context.WithCancel(t.Context())
	givenUp := leaveWaiting(ctx, m, peer)
	require.NoError(t, beat(t.Context(), peer, ""))
	giveUp()
	require.ErrorIs(t, <-givenUp, context.Canceled)
	other := leaveWaiting(t.Context(), m, peer)
	require.EqualValues(t, 1, m.connections.Load())

	_, err := Call(t.Context(), 200*time.Millisecond, 0, DialTracker(peer).Heartbeat, &api.HeartbeatRequest{NodeId: "wait"})
	require.Equal(t, api.ErrorKind_ERROR_KIND_UNREACHABLE, api.KindOf(err))
	require.Equal(t, api.ErrorKind_ERROR_KIND_UNREACHABLE, api.KindOf(<-other))
	require.NoError(t, beat(t.Context(), peer, ""))
	require.EqualValues(t, 2, m.connections.Load())
}

func TestOpenCallsAreToldWhyTheirTokenEndedAndNothingOfAShutdown(t *testing.T) {
	m, peer := startLinked(t)
	open := leaveWaiting(t.Context(), m, peer)
	m.endTokens(api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, "revoked"))
	require.EqualError(t, <-open, "revoked")
	<-m.left

	m, peer = startLinked(t)
	open = leaveWaiting(t.Context(), m, peer)
	m.links.Close()
	require.Equal(t, api.ErrorKind_ERROR_KIND_UNREACHABLE, api.KindOf(<-open))
}

func TestALinkRefusesWhatIsPastItsLimitsAndCarriesOn(t *testing.T) {
	m, peer := startLinked(t)
	require.Equal(t, api.ErrorKind_ERROR_KIND_INTERNAL, api.KindOf(beat(t.Context(), peer, "panic")))
	require.ErrorContains(t, beat(t.Context(), peer, "\xff"), "UTF-8")
	require.ErrorContains(t, beat(t.Context(), peer, strings.Repeat("x", MaxRequestBytes)), "the limit is 16777216")
	_, err := overLink[api.GetServiceStateResponse](t.Context(), peer, apiconnect.AdminServiceGetServiceStateProcedure, connect.NewRequest(&api.GetServiceStateRequest{}))
	require.ErrorContains(t, err, "a link does not carry")
	for range maxOpenCalls {
		leaveWaiting(t.Context(), m, peer)
	}
	require.ErrorContains(t, beat(t.Context(), peer, ""), "32 calls open")
	require.EqualValues(t, 1, m.connections.Load())
}

func TestABadFrameEndsItsOwnLinkAlone(t *testing.T) {
	m, peer := startLinked(t)
	require.NoError(t, beat(t.Context(), peer, ""))
	for _, bad := range [][]byte{protowire.AppendVarint(nil, maxFrameBytes+1), {3, 0xff, 0xff, 0xff}} {
		line, _, err := peerOf(t, m.URL).link(t.Context())
		require.NoError(t, err)
		_, err = line.conn.Write(bad)
		require.NoError(t, err)
		<-m.left
	}
	require.NoError(t, beat(t.Context(), peer, ""))
	require.EqualValues(t, 3, m.connections.Load())
}
