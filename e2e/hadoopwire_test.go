package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/credentials"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc/hrpctest"
	"github.com/clew/clew/internal/hadoop/yarnpb"
	"github.com/clew/clew/internal/hadoop/yarnview"
	"github.com/clew/clew/internal/testpeer"
)

// These tests say in Go what Java's clients cannot be made to say: repeats, forgeries and calls out of turn.

const (
	clientPB = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
	masterPB = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
	nodePB   = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
)

// wireCluster is a manager with Hadoop's ports, and one node.
type wireCluster struct {
	*testCluster
	clientPort, masterPort string
}

func newWireCluster(t *testing.T, auth string, settings ...string) *wireCluster {
	s := newSandbox(t)
	c := &wireCluster{clientPort: fmt.Sprint("127.0.0.1:", testpeer.FreePort(t)), masterPort: fmt.Sprint("127.0.0.1:", testpeer.FreePort(t))}
	s.write("conf/yarn-site.xml", hadoopXML(append(settings, yarnRM+"address", c.clientPort, yarnRM+"scheduler.address", c.masterPort)...))
	c.testCluster = s.withEnv("HADOOP_CONF_DIR="+s.path("conf")).rm("--auth", auth)
	c.startNode()
	return c
}

func (c *wireCluster) userToken(name string) credentials.Token {
	c.must("token", "--user", name, "--data", c.data, "--hadoop", c.path(name))
	content, err := os.ReadFile(c.path(name))
	require.NoError(c.t, err)
	file, err := credentials.Parse(content)
	require.NoError(c.t, err)
	return file.Tokens[0].Value
}

func (c *wireCluster) login(address string, token credentials.Token) *hrpctest.Client {
	c.t.Helper()
	client := hrpctest.Dial(c.t, address)
	require.NoError(c.t, client.Login(token))
	return client
}

func requireThrown(t testing.TB, class string, err error) {
	t.Helper()
	thrown, ok := errors.AsType[*hrpc.Exception](err)
	require.True(t, ok && strings.HasSuffix(thrown.Class, class), "want %s, got %#v", class, err)
}

// wireMaster is the master of an unmanaged application.
type wireMaster struct {
	*wireCluster
	link  *hrpctest.Client
	app   *yarnpb.AppID
	token credentials.Token
	last  int32
}

func (c *wireCluster) newMaster(user *hrpctest.Client) *wireMaster {
	issued, found := &yarnpb.NewApplicationResponse{}, &yarnpb.AppResponse{}
	require.NoError(c.t, user.Call(clientPB, "getNewApplication", &yarnpb.Empty{}, issued))
	for range 2 {
		require.NoError(c.t, user.Call(clientPB, "submitApplication", &yarnpb.SubmitRequest{Submission: &yarnpb.Submission{Id: issued.GetId(), Unmanaged: new(true)}}, &yarnpb.Empty{}))
	}
	require.NoError(c.t, user.Call(clientPB, "getApplicationReport", &yarnpb.AppRequest{Id: issued.GetId()}, found))
	require.Equal(c.t, c.url+"/proxy/"+issued.GetId().ID().String()+"/", found.GetReport().GetTrackingUrl())
	token := credentials.FromProto(found.GetReport().GetMasterToken())
	return &wireMaster{wireCluster: c, link: c.login(c.masterPort, token), app: issued.GetId(), token: token}
}

func (m *wireMaster) register() *yarnpb.RegisterResponse {
	response := &yarnpb.RegisterResponse{}
	require.NoError(m.t, m.link.Call(masterPB, "registerApplicationMaster", &yarnpb.RegisterRequest{}, response))
	return response
}

func (m *wireMaster) allocate(request *yarnpb.AllocateRequest) *yarnpb.AllocateResponse {
	m.t.Helper()
	response := &yarnpb.AllocateResponse{}
	request.ResponseId = new(m.last)
	require.NoError(m.t, m.link.Call(masterPB, "allocate", request, response))
	require.Equal(m.t, m.last+1, response.GetResponseId())
	m.last++
	return response
}

// await asks, and returns the first reply with news.
func (m *wireMaster) await(asks ...*yarnpb.Ask) (response *yarnpb.AllocateResponse) {
	eventually(m.t, "the master has news", func() bool {
		response, asks = m.allocate(&yarnpb.AllocateRequest{Asks: asks}), nil
		return len(response.GetGranted())+len(response.GetEnded()) > 0
	})
	return response
}

func askFor(mb int64, named ...*yarnpb.Resource_Named) *yarnpb.Ask {
	return &yarnpb.Ask{Priority: &yarnpb.Priority{Value: new(int32(7))}, Place: new("*"), Count: new(int32(1)),
		Resource: &yarnpb.Resource{MemoryMb: &mb, Vcores: new(int32(1)), Named: named}}
}

func (m *wireMaster) atNode(grant *yarnpb.AllocateResponse) *hrpctest.Client {
	node := grant.GetNodeTokens()[0]
	return m.login(fmt.Sprint(node.GetNode().GetHost(), ":", node.GetNode().GetPort()), credentials.FromProto(node.GetToken()))
}

func startOn(t testing.TB, node *hrpctest.Client, token *yarnpb.Token, launch *yarnpb.LaunchContext) *yarnpb.StartResponse {
	response := &yarnpb.StartResponse{}
	require.NoError(t, node.Call(nodePB, "startContainers", &yarnpb.StartRequest{Starts: []*yarnpb.StartRequest_Start{{Token: token, Launch: launch}}}, response))
	return response
}

func TestALostAllocateIsAnsweredAgainByTheNextManager(t *testing.T) {
	c := newWireCluster(t, "simple")
	m := c.newMaster(hrpctest.Dial(t, c.clientPort).As("etl", ""))
	requireThrown(t, "ApplicationMasterNotRegisteredException", m.link.Call(masterPB, "allocate", &yarnpb.AllocateRequest{}, nil))
	require.Equal(t, "memory-mb", m.register().GetTypes()[0].GetName())
	requireThrown(t, "InvalidResourceRequestException", m.link.Call(masterPB, "allocate", &yarnpb.AllocateRequest{Asks: []*yarnpb.Ask{askFor(1 << 30)}}, nil))
	m.allocate(&yarnpb.AllocateRequest{})
	lost := m.await(askFor(1024))
	granted := lost.GetGranted()[0]
	require.Equal(t, []int64{7, -1, 7168}, []int64{int64(granted.GetPriority().GetValue()), granted.GetRequestId(), lost.GetHeadroom().GetMemoryMb()})

	c.manager.kill()
	c.startManager()
	m.link = c.login(c.masterPort, m.token)
	m.last--
	again := m.allocate(&yarnpb.AllocateRequest{})
	require.True(t, proto.Equal(granted, again.GetGranted()[0]), "%v\n%v", lost, again)
	require.Empty(t, m.allocate(&yarnpb.AllocateRequest{}).GetGranted())
	requireThrown(t, "InvalidApplicationMasterRequestException", m.link.Call(masterPB, "allocate", &yarnpb.AllocateRequest{}, nil))

	require.Len(t, startOn(t, m.atNode(again), granted.GetToken(), &yarnpb.LaunchContext{Commands: []string{"exit", "3"}}).GetStarted(), 1)
	ended := m.await().GetEnded()[0]
	require.Equal(t, granted.GetId().ID(), ended.GetId().ID())
	require.EqualValues(t, 3, ended.GetExitStatus())
	c.must("application", "-kill", m.app.ID().String())
	requireThrown(t, "ApplicationAttemptNotFoundException", m.link.Call(masterPB, "allocate", &yarnpb.AllocateRequest{ResponseId: &m.last}, nil))
}

func TestHadoopsTokensOpenOnlyWhatTheyAreFor(t *testing.T) {
	c := newWireCluster(t, "token")
	token := c.userToken("etl")
	require.Equal(t, c.clientPort, token.Service)
	user := c.login(c.clientPort, token)
	m, other := c.newMaster(user), c.newMaster(user)

	requireThrown(t, "AccessControlException", hrpctest.Dial(t, c.clientPort).As("root", "").Call(clientPB, "getNewApplication", &yarnpb.Empty{}, nil))
	requireThrown(t, "InvalidToken", hrpctest.Dial(t, c.clientPort).Login(credentials.Token{Identifier: token.Identifier, Password: m.token.Password}))
	requireThrown(t, "AccessControlException", c.login(c.masterPort, token).Call(masterPB, "allocate", &yarnpb.AllocateRequest{}, nil))
	requireThrown(t, "AccessControlException", c.login(c.clientPort, m.token).Call(clientPB, "getNewApplication", &yarnpb.Empty{}, nil))
	found := &yarnpb.AppResponse{}
	require.NoError(t, c.login(c.clientPort, c.userToken("web")).Call(clientPB, "getApplicationReport", &yarnpb.AppRequest{Id: m.app}, found))
	require.Nil(t, found.GetReport().GetMasterToken(), "only the owner gets it")

	// From here on the node holds the older of two keys.
	c.must("key", "add", "--data", c.data)
	c.must("key", "rotate")
	m.register()
	other.register()
	mine, theirs := m.await(askFor(1024)), other.await(askFor(1024))
	node, grant, launch := m.atNode(mine), mine.GetGranted()[0].GetToken(), &yarnpb.LaunchContext{Commands: []string{"true"}}
	requireThrown(t, "InvalidToken", hrpctest.Dial(t, node.RemoteAddr().String()).Login(m.token))
	requireThrown(t, "AccessControlException", hrpctest.Dial(t, node.RemoteAddr().String()).As("root", "").Call(nodePB, "stopContainers", &yarnpb.Empty{}, nil))
	refusal := func(token *yarnpb.Token, launch *yarnpb.LaunchContext) string {
		return startOn(t, node, token, launch).GetFailures()[0].GetException().String()
	}
	require.Contains(t, refusal(theirs.GetGranted()[0].GetToken(), launch), "does not belong")
	require.Contains(t, refusal(&yarnpb.Token{Identifier: grant.GetIdentifier(), Password: make([]byte, 32)}, launch), "InvalidToken")
	require.Contains(t, refusal(grant, &yarnpb.LaunchContext{Commands: []string{"true"}, ServiceData: []*yarnpb.NamedBytes{{Key: new("spark_shuffle")}}}), "InvalidAuxServiceException")
	require.Len(t, startOn(t, node, grant, launch).GetStarted(), 1)

	c.must("token", "revoke", "--user", "etl")
	requireThrown(t, "InvalidToken", user.Call(clientPB, "getNewApplication", &yarnpb.Empty{}, nil))
	// A token that can make no call opens no connection, on which it could hold memory.
	requireThrown(t, "InvalidToken", hrpctest.Dial(t, c.clientPort).Login(token))
	requireThrown(t, "AccessControlException", hrpctest.Dial(t, node.RemoteAddr().String()).Login(credentials.FromProto(grant)))
}

func TestATokenKeepsItsIDInHadoopsForm(t *testing.T) {
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML(yarnRM+"ha.enabled", "true", yarnRM+"ha.rm-ids", "a,b", yarnRM+"hostname.a", "localhost", yarnRM+"hostname.b", "127.0.0.2",
		yarnRM+"address.a", "localhost:20001", yarnRM+"address.b", "127.0.0.2:20002"))
	key := s.write("key", strings.Repeat("ab", 32))
	plain := s.write("plain", s.must("token", "--user", "etl", "--key-file", key))
	require.Regexp(t, `127.0.0.1:20001,127.0.0.2:20002,.*localhost:20001`, s.must("token", "convert", plain, "--hadoop", s.path("java"), "--conf", s.path("conf")))
	require.Equal(t, s.must("token", "show", plain), s.must("token", "show", s.path("java")))
	info, err := os.Stat(s.path("java"))
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode())
	s.fails("sets yarn.resourcemanager.address", "token", "convert", plain, "--hadoop", s.path("java"))
	s.fails("only with a user's token", "token", "--node", "--key-file", key, "--hadoop", s.path("java"))
	s.fails("write it again", "token", "show", s.write("cut", "HDTS\x00\x01"))
}

func TestHadoopCallsKeepProxiesUnitsAndACountOfTheUnknown(t *testing.T) {
	c := newWireCluster(t, "simple", "hadoop.proxyuser.oozie.users", "etl", "hadoop.proxyuser.oozie.hosts", "127.0.0.1",
		"yarn.resource-types", "disk", "yarn.resource-types.disk.units", "Mi", "yarn.nodemanager.resource-type.disk", "4Gi")
	requireThrown(t, "AccessControlException", hrpctest.Dial(t, c.clientPort).As("web", "oozie").Call(clientPB, "getNewApplication", &yarnpb.Empty{}, nil))
	user := hrpctest.Dial(t, c.clientPort).As("etl", "oozie")
	m := c.newMaster(user)
	require.Equal(t, "oozie", c.eventsOfKind("application_submitted")[0].GetActor().GetProxy())
	m.register()
	disk := m.await(askFor(1024, &yarnpb.Resource_Named{Name: new("disk"), Value: new(int64(2)), Units: new("Gi")})).GetGranted()[0].GetResource().GetNamed()[0]
	require.Equal(t, "2048Mi", fmt.Sprint(disk.GetValue(), disk.GetUnits()))

	deadline := time.Now().Add(time.Hour)
	timeouts := &yarnpb.TimeoutsRequest{Id: m.app, Deadlines: []*yarnpb.Deadline{{Time: new(deadline.Format(yarnview.ExpiryLayout))}}}
	require.NoError(t, user.Call(clientPB, "updateApplicationTimeouts", timeouts, &yarnpb.TimeoutsResponse{}))
	require.Equal(t, deadline.UnixMilli(), c.report(m.app.ID().String()).GetApplication().GetDeadlineMs())

	done := &yarnpb.DoneResponse{}
	require.NoError(t, m.link.Call(masterPB, "finishApplicationMaster", &yarnpb.FinishRequest{}, done))
	require.True(t, done.GetDone())
	require.Equal(t, api.FinalStatus_FINAL_STATUS_ENDED, c.report(m.app.ID().String()).GetApplication().GetFinalStatus())

	for range 2 {
		requireThrown(t, "RpcNoSuchMethodException", user.Call(clientPB, "submitReservation", &yarnpb.Empty{}, nil))
	}
	require.Contains(t, c.get("/metrics", "").stdout, `clew_hadoop_unknown_calls_total{method="submitReservation",protocol="client"} 2`)
}

func TestHadoopsPortsOpenOnlyWhereItIsSafeAndSaid(t *testing.T) {
	s := newSandbox(t)
	rm := func(name string, settings ...string) []string {
		s.write(name+"/yarn-site.xml", hadoopXML(settings...))
		return []string{"rm", "--conf", s.path(name), "--data", s.path(name, "data"), "--listen", "127.0.0.1:0", "--auth", "simple"}
	}
	startsShut := func(args []string) (log string) {
		manager := s.start(args...)
		manager.awaitURL()
		log = manager.stop().stderr
		require.NotContains(t, log, "serving Hadoop")
		return log
	}
	require.Regexp(t, "ERROR.*stays shut.*--allow-insecure", startsShut(rm("open", yarnRM+"address", fmt.Sprint("0.0.0.0:", testpeer.FreePort(t)))))
	s.fails("clew has no Kerberos", rm("kerberos", "hadoop.security.authentication", "kerberos")...)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = taken.Close() }()
	require.Regexp(t, "ERROR.*admin.address cannot be served", startsShut(rm("taken", yarnRM+"admin.address", taken.Addr().String())))
	s.must("run", "--local", "--conf", s.path("taken"), "--", "true") // A private cluster opens none.
	require.NotContains(t, startsShut(rm("silent")), "stays shut")
}
