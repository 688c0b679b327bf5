package rm

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/rpc"
)

func (s *scene) restart(withoutProjections bool) {
	require.NoError(s.t, s.manager.Close())
	if withoutProjections {
		require.NoError(s.t, os.RemoveAll(filepath.Join(s.options.DataDir, "projections")))
	}
	s.start()
}

// probe makes a call that any good token may.
func (s *scene) probe(who party) error {
	return s.call(who, apiconnect.AdminServiceGetServiceStateProcedure, route{})
}

// follow opens a stream that does not end by itself, and returns what waits for its error.
func follow[Request, Response any](s *scene, open func(*connect.Request[Request]) (*connect.ServerStreamForClient[Response], error), request *Request) func() error {
	stream, err := open(connect.NewRequest(request))
	require.NoError(s.t, err)
	require.True(s.t, stream.Receive(), stream.Err())
	return func() error {
		for stream.Receive() {
		}
		return rpc.FromWire(s.t.Context(), stream.Err())
	}
}

func (s *scene) followEvents(who party) func() error {
	return follow(s, func(r *connect.Request[api.StreamEventsRequest]) (*connect.ServerStreamForClient[api.StreamEventsResponse], error) {
		return s.client(who).StreamEvents(s.t.Context(), r)
	}, &api.StreamEventsRequest{ApplicationId: s.app, Follow: true})
}

func (s *scene) followLog(who party) func() error {
	return follow(s, func(r *connect.Request[api.ReadLogRequest]) (*connect.ServerStreamForClient[api.ReadLogResponse], error) {
		return s.client(who).ReadLog(s.t.Context(), r)
	}, &api.ReadLogRequest{ContainerId: s.container, File: "stdout", Follow: true})
}

func requireUnknown(t *testing.T, err error, words string) {
	t.Helper()
	require.ErrorContains(t, err, words)
	require.Equal(t, api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, api.KindOf(err))
}

func TestARevocationEndsStreamsAndOutlastsTheManager(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	events, log, othersEvents := s.followEvents(appOwner), s.followLog(appOwner), s.followEvents(viewGroup)
	s.revoke(userTokens("olga"))
	s.revoke(&api.TokenSet{Which: &api.TokenSet_Host{Host: "::FFFF:127.0.0.1"}})
	requireUnknown(t, events(), "revoked")
	requireUnknown(t, log(), "revoked")

	const returning party = "the owner, with a later token"
	require.Eventually(t, func() bool { // Once the millisecond of the revocation is over.
		s.credentials[returning] = s.sign(userClaims("olga"))
		return s.probe(returning) == nil
	}, time.Minute, time.Millisecond)
	mustCall(s, s.client(returning).KillApplication, &api.KillApplicationRequest{ApplicationId: s.app})
	mustCall(s, rpc.Dial(s.peer(anyNode), apiconnect.NewNodeTrackerServiceClient).UnregisterNode,
		&api.UnregisterNodeRequest{NodeId: s.node.GetId(), Incarnation: s.node.GetIncarnation()})
	require.NoError(t, othersEvents(), "it ends with the application")

	for _, withoutProjections := range []bool{false, true} {
		s.restart(withoutProjections)
		for _, who := range []party{appOwner, hostNode, revoked} {
			requireUnknown(t, s.probe(who), "revoked")
		}
		for _, who := range []party{returning, anotherHostNode, anyNode, listedAdmin} {
			require.NoError(t, s.probe(who), who)
		}
	}
}

func TestARevocationEndsAnUploadThatIsUnderWay(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	body, sender := io.Pipe()
	defer func() { _ = sender.Close() }()
	peer := s.peer(appOwner)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, peer.URL()+"/files/"+strings.Repeat("0", 64), body)
	require.NoError(t, err)
	request.ContentLength = 33 << 20
	go func() {
		if response, err := peer.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}()
	_, err = sender.Write(make([]byte, 32<<20)) // More than sockets hold, so the manager has begun to read.
	require.NoError(t, err)
	s.revoke(userTokens("olga"))
	require.Eventually(t, func() bool {
		_, err := sender.Write(make([]byte, 64))
		return err != nil
	}, time.Minute, 10*time.Millisecond)
}

func TestAStreamEndsWhenItsTokenExpires(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	brief := userClaims("olga")
	brief.ExpiresMs = time.Now().Add(4 * time.Second).UnixMilli()
	s.credentials[appOwner] = s.sign(brief)
	requireUnknown(t, s.followEvents(appOwner)(), "expired")
}

func (s *scene) readAdminToken() {
	token, err := auth.ReadToken(filepath.Join(s.options.DataDir, "admin.token"))
	require.NoError(s.t, err)
	s.credentials[tokenAdmin] = rpc.Credentials{Token: token}
}

func TestARevokedAdminTokenIsReplacedAtOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.revoke(userTokens(owner()))
	requireUnknown(t, s.probe(tokenAdmin), "revoked")
	s.readAdminToken()
	require.NoError(t, s.probe(tokenAdmin))
}

func TestWhatNoTokenCanMatchIsNotLogged(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	token, before := s.credentials[appOwner].Token, s.requestedEvents()
	for _, tokens := range []*api.TokenSet{
		nil, userTokens(""), userTokens(token), {Which: &api.TokenSet_TokenId{TokenId: token}},
		{Which: &api.TokenSet_Host{Host: token}}, {Which: &api.TokenSet_Host{Host: "worker:8041"}},
	} {
		_, err := s.access().RevokeTokens(t.Context(), connect.NewRequest(&api.RevokeTokensRequest{Tokens: tokens}))
		requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, err, tokenAdmin)
		require.NotContains(t, err.Error(), token)
	}
	require.Equal(t, before, s.requestedEvents())
}

func TestAProxysEventsNameBothUsers(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.app, _ = s.runApplication(ownersProxy, appMaster)
	stream, err := s.client(listedAdmin).StreamEvents(t.Context(), connect.NewRequest(&api.StreamEventsRequest{Actor: "oozie", Kinds: []string{"application_submitted"}}))
	require.NoError(t, err)
	require.True(t, stream.Receive())
	event := stream.Msg().GetEvents()[0]
	require.Equal(t, []string{s.app, "olga", "olga", "oozie"}, []string{
		event.GetApplicationSubmitted().GetSubmission().GetApplicationId(), event.GetApplicationSubmitted().GetUser(), event.GetActor().GetName(), event.GetActor().GetProxy(),
	})
	require.False(t, stream.Receive())

	s.credentials[tokenAdmin] = rpc.Credentials{Token: s.manager.AdminToken(), ProxyFor: "olga"}
	for _, name := range []string{apiconnect.ClientServiceListNodesProcedure, apiconnect.NodeTrackerServiceRegisterNodeProcedure} {
		requireKind(t, api.ErrorKind_ERROR_KIND_DENIED, s.call(tokenAdmin, name, routes[name]), "an administrator who is no proxy")
	}
}

func (s *scene) keyFile() string { return filepath.Join(s.options.DataDir, "cluster.key") }

func (s *scene) addKey() auth.Keys {
	keys, err := auth.ReadKeys(s.keyFile())
	require.NoError(s.t, err)
	keys = append(keys, auth.NewKey())
	require.NoError(s.t, keys.Write(s.keyFile()))
	return keys
}

func (s *scene) nodeKey(who party) auth.Key {
	return mustCall(s, rpc.Dial(s.peer(who), apiconnect.NewNodeTrackerServiceClient).RegisterNode, &api.RegisterNodeRequest{Spec: s.node}).GetNodeKey()
}

func TestANodeGetsOnlyTheKeyOfItsTokenAndGrantsServeUnderEither(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	keys := s.addKey()
	mustCall(s, s.access().RotateKey, &api.RotateKeyRequest{})
	s.node.KeyId = keys[1].ID() // The manager decides this.
	oldKey := s.nodeKey(anyNode)
	require.Equal(t, keys[0].ForNode(s.node.GetId()), oldKey)

	grant := mustCall(s, rpc.Dial(s.peer(appMaster), apiconnect.NewMasterServiceClient).AwaitNotices, &api.AwaitNoticesRequest{}).GetNotices()[0].GetGranted()
	s.credentials[hostNode] = s.sign(hostClaims("127.0.0.1"))
	newKey := s.nodeKey(hostNode)
	require.Equal(t, keys[1].ForNode(s.node.GetId()), newKey)
	for _, key := range []auth.Key{oldKey, newKey} {
		for _, token := range []string{grant.GetToken(), grant.GetNodeToken()} {
			_, err := key.Verify(token, time.Now())
			require.NoError(t, err)
		}
	}
}

func TestRetiringWaitsForWhatDependsOnTheOldKeyUnlessForced(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	keys := s.addKey()
	mustCall(s, s.access().RotateKey, &api.RotateKeyRequest{})
	_, err := s.access().RetireKeys(t.Context(), connect.NewRequest(&api.RetireKeysRequest{}))
	require.ErrorContains(t, err, s.node.GetId())
	require.ErrorContains(t, err, s.app)

	events := s.followEvents(appOwner)
	require.Equal(t, []string{keys[0].ID()}, mustCall(s, s.access().RetireKeys, &api.RetireKeysRequest{Force: true}).GetKeyIds())
	requireUnknown(t, events(), "retired")
	s.restart(false)
	for _, who := range []party{appOwner, appMaster, anyNode, tokenAdmin} {
		requireUnknown(t, s.probe(who), "retired")
	}
	s.readAdminToken()
	require.Empty(t, mustCall(s, s.access().RetireKeys, &api.RetireKeysRequest{}).GetKeyIds())

	_, err = rpc.Dial(s.peer(tokenAdmin), apiconnect.NewNodeTrackerServiceClient).Heartbeat(t.Context(),
		connect.NewRequest(&api.HeartbeatRequest{NodeId: s.node.GetId(), Incarnation: s.node.GetIncarnation()}))
	requireKind(t, api.ErrorKind_ERROR_KIND_NOT_REGISTERED, err, "a node whose key is retired")
}

func TestRotationRefusesAKeyFileThatWouldStrandTheCluster(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	refused := func(words string) {
		t.Helper()
		_, err := s.access().RotateKey(t.Context(), connect.NewRequest(&api.RotateKeyRequest{}))
		require.ErrorContains(t, err, words)
	}
	keys := s.addKey()
	require.NoError(t, keys[1:].Write(s.keyFile()))
	refused("has lost key " + keys[0].ID())
	require.NoError(t, keys.Write(s.keyFile()))
	require.False(t, mustCall(s, s.access().RotateKey, &api.RotateKeyRequest{}).GetUnchanged())
	require.True(t, mustCall(s, s.access().RotateKey, &api.RotateKeyRequest{}).GetUnchanged())
	require.NoError(t, auth.Keys{keys[1], keys[0]}.Write(s.keyFile()))
	refused("has been replaced")
	for range 2 {
		s.addKey()
		mustCall(s, s.access().RotateKey, &api.RotateKeyRequest{})
	}
	s.addKey()
	refused("run `clew key retire` first")

	require.NoError(t, s.manager.Close())
	require.NoError(t, keys[:1].Write(s.keyFile()))
	_, err := Start(t.Context(), s.options)
	require.ErrorContains(t, err, "the log is sealed with key "+keys[1].ID())
}
