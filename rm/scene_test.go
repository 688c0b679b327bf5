package rm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/rpc"
)

// party is one kind of caller.
type party string

const (
	nobody          party = "nobody"
	anotherCluster  party = "an administrator of another cluster"
	expired         party = "an administrator whose token has expired"
	revoked         party = "an administrator whose token has been revoked"
	anotherUser     party = "another user"
	appOwner        party = "the owner"
	viewGroup       party = "a member of a group in the view ACL"
	modifyGroup     party = "a member of a group in the modify ACL"
	queueAdmin      party = "an administrator of the queue"
	listedAdmin     party = "a member of a group in yarn.admin.acl"
	tokenAdmin      party = "the holder of admin.token"
	appMaster       party = "the application's master"
	anotherMaster   party = "another application's master"
	anyNode         party = "the holder of a token for any node"
	hostNode        party = "the holder of a token for the node's host"
	anotherHostNode party = "the holder of a token for another host"
	ownersProxy     party = "a proxy for the owner"
	adminsProxy     party = "a proxy for an administrator"
	falseProxy      party = "a user who claims to be the owner's proxy"
	farProxy        party = "a proxy that calls from another host than its own"
	scraper         party = "the holder of a token for metrics"
)

var unauthenticated = []party{nobody, anotherCluster, expired, revoked}

const sceneUpload = "an uploaded file"

// scene is a real manager with one node, and an application that has a master and a container.
type scene struct {
	t           *testing.T
	options     Options
	manager     *Manager
	credentials map[party]rpc.Credentials
	node        *api.NodeSpec
	control     controlServer

	app, container string
	unusedID       string // Issued to the owner.
}

func sceneConf(t *testing.T) string {
	const root = "yarn.scheduler.capacity.root."
	xml := "<configuration>"
	for key, value := range map[string]string{
		"hadoop.user.group.static.mapping.overrides": "vera=readers;max=writers;ada=admins",
		"yarn.admin.acl": " admins",
		"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "50",
		"hadoop.proxyuser.oozie.users":                            "olga", "hadoop.proxyuser.oozie.groups": "admins", "hadoop.proxyuser.oozie.hosts": "127.0.0.0/8",
		"hadoop.proxyuser.hue.users": "*", "hadoop.proxyuser.hue.hosts": "127.0.0.2, 127.1.0.0/16",
		root + "queues": "default,second", root + "acl_administer_queue": "quinn",
		root + "default.capacity": "50", root + "second.capacity": "50",
		root + "default.user-limit-factor": "2",
	} {
		xml += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", key, value)
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "yarn-site.xml"), []byte(xml+"</configuration>"), 0o600))
	return dir
}

// logServer is the part of a node that the manager calls.
type logServer struct {
	apiconnect.UnimplementedContainerManagerServiceHandler
}

func (logServer) ReadLog(ctx context.Context, r *connect.Request[api.ReadLogRequest], stream *connect.ServerStream[api.ReadLogResponse]) error {
	err := stream.Send(&api.ReadLogResponse{Data: []byte("output")})
	if r.Msg.GetFollow() {
		<-ctx.Done()
	}
	return err
}

// controlServer is the rest of it.
type controlServer struct{ lastSignal atomic.Int32 }

func (*controlServer) ListLogs(context.Context, *connect.Request[api.ListLogsRequest]) (*connect.Response[api.ListLogsResponse], error) {
	return connect.NewResponse(&api.ListLogsResponse{Files: []*api.LogFile{{Name: "stdout", SizeBytes: 6}}}), nil
}

func (c *controlServer) SignalContainer(_ context.Context, r *connect.Request[api.SignalContainerRequest]) (*connect.Response[api.SignalContainerResponse], error) {
	c.lastSignal.Store(int32(r.Msg.GetSignal()))
	return connect.NewResponse(&api.SignalContainerResponse{}), nil
}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, options: Options{DataDir: t.TempDir(), ConfDir: sceneConf(t), Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}}
	s.start()
	mux := http.NewServeMux()
	mux.Handle(apiconnect.NewContainerManagerServiceHandler(logServer{}))
	mux.Handle(apiconnect.NewContainerControlServiceHandler(&s.control))
	node := httptest.NewServer(mux)
	t.Cleanup(node.Close)
	s.node = &api.NodeSpec{Id: node.Listener.Addr().String(), Incarnation: "first", Capacity: &api.Resource{MemoryMb: 1 << 20, Vcores: 1000}}

	lapsed := userClaims("ada")
	lapsed.ExpiresMs = 1
	s.credentials = map[party]rpc.Credentials{
		nobody:          {User: owner()}, // A name alone counts for nothing.
		anotherCluster:  {Token: auth.NewKey().Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_USER, Subject: "ada", Admin: true})},
		expired:         s.sign(lapsed),
		anotherUser:     s.sign(userClaims("sam")),
		appOwner:        s.sign(userClaims("olga")),
		viewGroup:       s.sign(userClaims("vera")),
		modifyGroup:     s.sign(userClaims("max")),
		queueAdmin:      s.sign(userClaims("quinn")),
		listedAdmin:     s.sign(userClaims("ada")),
		tokenAdmin:      {Token: s.manager.AdminToken()},
		anyNode:         {Token: s.manager.NodeToken()},
		hostNode:        s.sign(hostClaims("127.0.0.1")),
		anotherHostNode: s.sign(hostClaims("127.0.0.2")),
		revoked:         s.sign(userClaims("ada")),
		ownersProxy:     s.proxy("oozie", "olga"),
		adminsProxy:     s.proxy("oozie", "ada"),
		falseProxy:      s.proxy("sam", "olga"),
		farProxy:        s.proxy("hue", "olga"),
		scraper:         s.sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_METRICS}),
	}
	s.revoke(&api.TokenSet{Which: &api.TokenSet_TokenId{TokenId: auth.TokenID(s.credentials[revoked].Token)}})
	require.NoError(t, s.call(appOwner, "PUT /files/{digest}", route{}))
	s.reset()
	return s
}

func (s *scene) start() {
	manager, err := Start(s.t.Context(), s.options)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { require.NoError(s.t, manager.Close()) })
	s.manager = manager
}

func userClaims(name string) *api.Claims {
	return &api.Claims{Kind: api.TokenKind_TOKEN_KIND_USER, Subject: name}
}

func (s *scene) sign(claims *api.Claims) rpc.Credentials {
	key, err := auth.ReadKey(filepath.Join(s.options.DataDir, "cluster.key"))
	require.NoError(s.t, err)
	return rpc.Credentials{Token: key.Issue(claims, time.Now())}
}

func hostClaims(host string) *api.Claims {
	return &api.Claims{Kind: api.TokenKind_TOKEN_KIND_NODE, Subject: host}
}

func (s *scene) proxy(user, proxyFor string) rpc.Credentials {
	return rpc.Credentials{Token: s.sign(userClaims(user)).Token, ProxyFor: proxyFor}
}

func userTokens(name string) *api.TokenSet {
	return &api.TokenSet{Which: &api.TokenSet_User{User: name}}
}

func (s *scene) access() apiconnect.AccessServiceClient {
	return rpc.Dial(s.peer(tokenAdmin), apiconnect.NewAccessServiceClient)
}

func (s *scene) revoke(tokens *api.TokenSet) {
	mustCall(s, s.access().RevokeTokens, &api.RevokeTokensRequest{Tokens: tokens})
}

// reset makes what a call may have used up.
func (s *scene) reset() {
	mustCall(s, rpc.Dial(s.peer(anyNode), apiconnect.NewNodeTrackerServiceClient).RegisterNode, &api.RegisterNodeRequest{Spec: s.node})
	s.runApplication(anotherUser, anotherMaster)
	s.app, s.container = s.runApplication(appOwner, appMaster)
	s.unusedID = mustCall(s, s.client(appOwner).NewApplication, &api.NewApplicationRequest{}).GetApplicationId()
}

func (s *scene) runApplication(user, master party) (app, container string) {
	app = mustCall(s, s.client(user).NewApplication, &api.NewApplicationRequest{}).GetApplicationId()
	accepted := mustCall(s, s.client(user).SubmitApplication, &api.SubmitApplicationRequest{Submission: &api.Submission{
		ApplicationId: app, Unmanaged: true, ViewAcl: &api.Acl{Groups: []string{"readers"}}, ModifyAcl: &api.Acl{Groups: []string{"writers"}},
	}})
	s.credentials[master] = rpc.Credentials{Token: accepted.GetMasterToken()}
	service := rpc.Dial(s.peer(master), apiconnect.NewMasterServiceClient)
	mustCall(s, service.RegisterMaster, &api.RegisterMasterRequest{})
	mustCall(s, service.Allocate, &api.AllocateRequest{Number: 1, Asks: []*api.Ask{{Count: 1, Resource: &api.Resource{MemoryMb: 1024, Vcores: 1}}}})
	notices := mustCall(s, service.AwaitNotices, &api.AwaitNoticesRequest{}).GetNotices()
	require.NotEmpty(s.t, notices)
	return app, notices[0].GetGranted().GetContainerId()
}

func (s *scene) peer(who party) *rpc.Peer {
	require.Contains(s.t, s.credentials, who)
	peer, err := rpc.NewPeer([]string{s.manager.URL()}, s.credentials[who])
	require.NoError(s.t, err)
	s.t.Cleanup(peer.Close)
	return peer
}

func (s *scene) client(who party) apiconnect.ClientServiceClient {
	return rpc.Dial(s.peer(who), apiconnect.NewClientServiceClient)
}

func mustCall[Request, Response any](s *scene, method func(context.Context, *connect.Request[Request]) (*connect.Response[Response], error), request *Request) *Response {
	s.t.Helper()
	response, err := rpc.Call(s.t.Context(), time.Minute, 0, method, request)
	require.NoError(s.t, err)
	return response
}

// requestedEvents counts the events that somebody asked for.
func (s *scene) requestedEvents() (count int) {
	stream, err := s.client(listedAdmin).StreamEvents(s.t.Context(), connect.NewRequest(&api.StreamEventsRequest{}))
	require.NoError(s.t, err)
	for stream.Receive() {
		for _, event := range stream.Msg().GetEvents() {
			if event.GetCause() == api.Cause_CAUSE_REQUEST {
				count++
			}
		}
	}
	require.NoError(s.t, stream.Err())
	return count
}

// call calls any route, and reads its answer to the end.
func (s *scene) call(who party, name string, rule route) error {
	ctx, peer := s.t.Context(), s.peer(who)
	defer peer.Close()
	if method, path, isPlain := strings.Cut(name, " "); isPlain {
		return s.callPlain(peer, method, path)
	}
	request := &emptypb.Empty{} // Its unknown fields carry any message.
	if rule.request != nil {
		encoded, err := proto.Marshal(rule.request(s))
		require.NoError(s.t, err)
		request.ProtoReflect().SetUnknown(encoded)
	}
	method, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(name[1:], "/", ".")))
	require.NoError(s.t, err)
	procedure := connect.NewClient[emptypb.Empty, emptypb.Empty](peer, peer.URL()+name)
	if !method.(protoreflect.MethodDescriptor).IsStreamingServer() {
		_, err := procedure.CallUnary(ctx, connect.NewRequest(request))
		return rpc.FromWire(ctx, err)
	}
	stream, err := procedure.CallServerStream(ctx, connect.NewRequest(request))
	require.NoError(s.t, err)
	for stream.Receive() {
	}
	return rpc.FromWire(ctx, stream.Err())
}

func (s *scene) callPlain(peer *rpc.Peer, method, path string) error {
	path = strings.ReplaceAll(path, "{digest}", fmt.Sprintf("%x", sha256.Sum256([]byte(sceneUpload))))
	path = strings.ReplaceAll(path, "{name}", "heap")
	if path == "/logs" {
		path += "?node=" + s.node.GetId() + "&first=" + s.container + "&last=" + s.container
	}
	var body io.Reader
	if method == http.MethodPut {
		body = strings.NewReader(sceneUpload)
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, peer.URL()+path, body)
	require.NoError(s.t, err)
	response, err := peer.Do(request)
	require.NoError(s.t, err)
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusOK, http.StatusNoContent:
		return nil
	case http.StatusBadRequest:
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%s", response.Status)
	case http.StatusUnauthorized:
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, "%s", response.Status)
	case http.StatusNotFound:
		return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "%s", response.Status)
	case http.StatusForbidden:
		return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "%s", response.Status)
	}
	return api.Errorf(api.ErrorKind_ERROR_KIND_INTERNAL, "%s", response.Status)
}

// requireKind takes ERROR_KIND_UNSPECIFIED for success.
func requireKind(t *testing.T, want api.ErrorKind, err error, who party) {
	t.Helper()
	if want == api.ErrorKind_ERROR_KIND_UNSPECIFIED {
		require.NoError(t, err, "as %s", who)
	}
	require.Equal(t, want.String(), api.KindOf(err).String(), "as %s: %v", who, err)
}

func mentions(t *testing.T, message proto.Message, words string) bool {
	encoded, err := proto.Marshal(message)
	require.NoError(t, err)
	return bytes.Contains(encoded, []byte(words))
}
