package core

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
)

func errOf[T any](_ T, err error) error { return err }

func (b *bench) addLabel(name string, exclusive bool) error {
	return errOf(b.AddLabels(admin, &api.AddLabelsRequest{Labels: []*api.LabelConfig{{Name: name, Exclusive: exclusive}}}))
}

func (b *bench) removeLabel(name string) error {
	return errOf(b.RemoveLabels(admin, &api.RemoveLabelsRequest{Names: []string{name}}))
}

func (b *bench) relabel(node, label string) error {
	defer b.commit()
	return errOf(b.ReplaceNodeLabels(admin, &api.ReplaceNodeLabelsRequest{Labels: map[string]string{node: label}}))
}

func (b *bench) resize(node string, to *api.Resource) error {
	defer b.commit()
	return errOf(b.UpdateNodeResources(admin, &api.UpdateNodeResourcesRequest{Resources: map[string]*api.Resource{node: to}}))
}

func (b *bench) labels(nodes ...cluster.NodeID) (labels []string) {
	for _, node := range nodes {
		labels = append(labels, b.state.Nodes[node].Record.GetSpec().GetLabel())
	}
	return labels
}

func TestLabelsOutlastARestartARefreshAndARegistration(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("h:1", size(4096, 4))
	b.addNode("h:2", size(4096, 4))
	require.NoError(t, b.addLabel("gpu", true))
	require.NoError(t, b.addLabel("ssd", false))
	require.NoError(t, b.addLabel("gpu", true))
	require.NoError(t, b.relabel("h:1", "gpu"))
	require.NoError(t, b.relabel("h", "ssd"))
	require.NoError(t, b.relabel("h:2", "gpu"))
	require.NoError(t, b.relabel("later", "gpu"))

	b.Core = Lead(b.replay(len(b.log)), Options{Key: b.key, Leader: &api.Leader{}, Config: config.Default().Cluster}, b.now+1)
	changes, err := b.RefreshConfig(admin, config.Default().Cluster)
	require.NoError(t, err)
	require.Empty(t, changes)
	b.addNode("h:2", size(4096, 4))
	b.addNode("later:1", size(4096, 4))
	require.Equal(t, []string{"ssd", "gpu", "gpu"}, b.labels("h:1", "h:2", "later:1"))

	onGPU := b.submit(u1, &api.Submission{Label: "gpu"})
	require.Contains(t, []string{"h:2", "later:1"}, b.container(b.master(onGPU)).Record.GetNodeId())
	requireKind(t, api.ErrorKind_ERROR_KIND_CONFLICT, b.removeLabel("gpu"), onGPU.String())
	plain := b.submit(u1, &api.Submission{})
	require.Empty(t, b.master(plain))

	require.NoError(t, b.removeLabel("ssd"))
	b.commit()
	require.Equal(t, []string{"", "gpu", "gpu"}, b.labels("h:1", "h:2", "later:1"))
	require.Len(t, b.state.Config.GetLabels(), 1)
	require.NotEmpty(t, b.master(plain))
}

func TestBadLabelsAndResourcesAreRefusedWhole(t *testing.T) {
	b := newBench(t, loadConfig(t, map[string][]string{
		"yarn-site.xml": {"clew.node-labels", "filed"},
		"capacity-scheduler.xml": {"yarn.scheduler.capacity.root.queues", "default", "yarn.scheduler.capacity.root.default.capacity", "100",
			"yarn.scheduler.capacity.root.default.accessible-node-labels", "named"},
	}))
	b.addNode("h:1", size(4096, 4))
	require.NoError(t, b.addLabel("named", true))
	before := b.Emitted()
	const invalid, notFound, conflict = api.ErrorKind_ERROR_KIND_INVALID, api.ErrorKind_ERROR_KIND_NOT_FOUND, api.ErrorKind_ERROR_KIND_CONFLICT
	requireKind(t, invalid, errOf(b.AddLabels(admin, &api.AddLabelsRequest{Labels: []*api.LabelConfig{{Name: "good"}, {Name: "bad!"}}})), "bad!")
	requireKind(t, invalid, b.addLabel("named", false), "exclusive=true")
	requireKind(t, conflict, b.removeLabel("filed"), "clew.node-labels")
	requireKind(t, conflict, b.removeLabel("named"), "root.default")
	requireKind(t, notFound, b.removeLabel("good"), "no label")
	requireKind(t, notFound, b.relabel("h:1", "good"), "no label")
	requireKind(t, invalid, b.relabel(strings.Repeat("h", 300), "named"), "names no node")
	requireKind(t, notFound, errOf(b.ReplaceNodeLabels(admin, &api.ReplaceNodeLabelsRequest{
		Labels: map[string]string{"h:1": "named", "h:9": "named"}, FailOnUnknownNodes: true,
	})), "h:9")
	requireKind(t, notFound, errOf(b.UpdateNodeResources(admin, &api.UpdateNodeResourcesRequest{
		Resources: map[string]*api.Resource{"h:1": size(1024, 1), "h:9": size(1024, 1)},
	})), "h:9")
	requireKind(t, invalid, b.resize("h:1", size(-1, 1)), "cannot offer")
	requireKind(t, invalid, b.resize("h:1", size(1024, 0)), "cannot offer")
	requireKind(t, invalid, b.resize("h:1", &api.Resource{MemoryMb: 1024, Vcores: 1, Named: map[string]int64{"fpga": 0}}), "fpga")
	require.Equal(t, before, b.Emitted())
}

func TestAResizedNodeIsGrantedWhatItNowHas(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	own := &api.Resource{MemoryMb: 4096, Vcores: 4, Named: map[string]int64{"gpu": 2}}
	b.addNode("h:1", own)
	app := b.submit(u1, &api.Submission{})
	b.startMaster(app)
	first := b.worker(app, size(2048, 1))

	require.NoError(t, b.resize("h:1", size(2048, 4)))
	require.Empty(t, b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{{Resource: size(1024, 1), Count: 7}}}))
	node := func() *cluster.Node { return b.state.Nodes["h:1"] }
	require.Len(t, node().Containers, 2, "containers run on in a node that has shrunk")
	b.restart(1)
	b.addNode("h:1", own, b.master(app), first)
	b.end(first, 0, exited(0))
	require.Equal(t, cluster.Resources{2048, 4, 2}, node().Capacity)
	require.Equal(t, cluster.Resources{2048, 2}, node().Allocated)

	require.NoError(t, b.resize("h:1", size(6144, 6)))
	require.Equal(t, cluster.Resources{6144, 6}, node().Allocated)
	require.EqualValues(t, 6144, b.capacityForLaunch(node()).GetMemoryMb())
	require.NoError(t, b.resize("h:1", &api.Resource{}))
	require.Equal(t, cluster.Resources{4096, 4, 2}, node().Capacity)
	require.Nil(t, node().Record.GetOwnSpec())
	require.Nil(t, b.capacityForLaunch(node()))
}

func TestTheNewActsAreRefusedAtFeatureLevelTwo(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("h:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{})
	b.startMaster(app)
	b.state.Cluster.FeatureLevel = 2
	defer func() { b.state.Cluster.FeatureLevel = cluster.FeatureLevel }()
	for _, err := range []error{
		b.addLabel("gpu", true), b.removeLabel("gpu"), b.relabel("h:1", ""), b.resize("h:1", size(1024, 1)),
		b.NoteSignal(u1, b.container(b.master(app)).ID, api.Signal_SIGNAL_GRACEFUL_SHUTDOWN),
	} {
		requireKind(t, api.ErrorKind_ERROR_KIND_CONFLICT, err, "-raiseFeatureLevel 3")
	}
	b.allocate(app, &api.AllocateRequest{TrackingUrl: "http://new"})
	require.Empty(t, b.state.Apps[app].Attempt().GetTrackingUrl(), "a master is not failed for the sake of a link")
}

func TestAFailedAttemptCountsAndIsFollowedByTheNext(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("h:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{})
	b.startMaster(app)
	first, master := b.attempt(app), b.master(app)
	requireKind(t, api.ErrorKind_ERROR_KIND_DENIED, errOf(b.FailAttempt(u2, first)))
	requireKind(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, errOf(b.FailAttempt(u1, cluster.AttemptID{App: app, Number: 2})))
	for _, repeat := range []bool{false, true} {
		response, err := b.FailAttempt(u1, first)
		require.NoError(t, err)
		require.Equal(t, repeat, response.GetAlreadyEnded())
		b.commit()
	}
	require.True(t, b.container(master).Stopping())
	require.EqualValues(t, 2, b.attempt(app).Number)
	require.NoError(t, errOf(b.FailAttempt(admin, b.attempt(app))))
	require.Equal(t, "2 of 2 allowed attempts failed. Attempt failed by admin.", b.history(app).GetDiagnostics())
}

func TestAMasterInLockstepHearsEverythingOnce(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("h:1", size(4096, 4))
	b.addNode("h:2", size(4096, 4))
	app := b.submit(u1, &api.Submission{Priority: new(int32(3))})
	b.startMaster(app)
	attempt := b.attempt(app)
	call := func(request *api.AllocateRequest) *api.AllocateResponse {
		request.Lockstep = true
		response, err := b.Allocate(attempt, request)
		require.NoError(t, err)
		b.commit()
		return response
	}
	first := call(&api.AllocateRequest{Number: 1, TrackingUrl: "http://new", Asks: []*api.Ask{{Resource: size(1024, 1), Count: 2}}})
	require.Empty(t, first.GetOutlook().GetUpdatedNodes())
	require.EqualValues(t, 3, first.GetOutlook().GetPriority())
	require.EqualValues(t, 7168, first.GetOutlook().GetHeadroom().GetMemoryMb())
	require.Equal(t, "http://new", b.state.Apps[app].Attempt().GetTrackingUrl())

	b.health["h:2"] = "a disk is full"
	b.obey("h:2")
	for try := range 3 { // The reply is lost twice, and the leader with it the second time.
		if try == 2 {
			b.restart(1)
		}
		second := call(&api.AllocateRequest{Number: 2})
		require.Len(t, second.GetNotices(), 2)
		require.Len(t, second.GetOutlook().GetUpdatedNodes(), 1)
		require.Equal(t, api.NodeState_NODE_STATE_UNHEALTHY, second.GetOutlook().GetUpdatedNodes()[0].GetState())
		require.Equal(t, b.state.Nodes["h:1"].Free()[cluster.Memory], second.GetOutlook().GetHeadroom().GetMemoryMb())
	}
	third := call(&api.AllocateRequest{Number: 3})
	require.Empty(t, third.GetNotices())
	require.Empty(t, third.GetOutlook().GetUpdatedNodes())

	b.finish(app, "")
	require.Empty(t, call(&api.AllocateRequest{Number: 4}).GetNotices())
	requireKind(t, api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED, errOf(b.Allocate(attempt, &api.AllocateRequest{Number: 4})))
}

func TestALateCopyOfAnEmptyCallTakesNoNotices(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("h:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{})
	b.startMaster(app)
	call := func(number uint64, asks ...*api.Ask) (*api.AllocateResponse, error) {
		defer b.commit()
		return b.Allocate(b.attempt(app), &api.AllocateRequest{Number: number, Lockstep: true, Asks: asks})
	}
	require.NoError(t, errOf(call(1, &api.Ask{Resource: size(1024, 1), Count: 1, Place: "h2"}, &api.Ask{Resource: size(1024, 1), Count: 1, Strict: true})))
	require.NoError(t, errOf(call(2)))
	require.NoError(t, errOf(call(3)))
	b.addNode("h2:1", size(4096, 4))
	requireKind(t, api.ErrorKind_ERROR_KIND_CONFLICT, errOf(call(2)))
	next, err := call(4)
	require.NoError(t, err)
	require.Len(t, next.GetNotices(), 1)
}

func TestANarrowRefreshTakesOnlyItsPart(t *testing.T) {
	settings := func(word, priority string) *api.Config {
		return loadConfig(t, map[string][]string{"yarn-site.xml": {
			"yarn.admin.acl", word, "hadoop.user.group.static.mapping.overrides", word + "=staff", "yarn.cluster.max-application-priority", priority,
			"hadoop.proxyuser." + word + ".users", "*", "hadoop.proxyuser." + word + ".hosts", "*",
		}})
	}
	b, edited := newBench(t, settings("old", "1")), settings("new", "2")
	for _, step := range []struct {
		part    api.SettingsPart
		changes int
		key     string
	}{
		{api.SettingsPart_SETTINGS_PART_ADMIN_ACL, 1, "yarn.admin.acl"}, {api.SettingsPart_SETTINGS_PART_ADMIN_ACL, 0, ""},
		{api.SettingsPart_SETTINGS_PART_USER_GROUPS, 1, "mapping"}, {api.SettingsPart_SETTINGS_PART_PROXY_USERS, 4, "proxyuser"},
		{api.SettingsPart_SETTINGS_PART_MAX_PRIORITY, 1, "priority"},
	} {
		if step.part != api.SettingsPart_SETTINGS_PART_MAX_PRIORITY {
			require.EqualValues(t, 1, b.state.Config.GetMaxPriority())
		}
		response, err := b.RefreshPart(admin, edited, step.part)
		require.NoError(t, err)
		require.Len(t, response.GetChanges(), step.changes)
		require.Contains(t, strings.Join(response.GetChanges(), "\n"), step.key)
	}
	require.Empty(t, config.Diff(b.state.Config, edited), "the parts together are all that was edited")
	requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, errOf(b.RefreshPart(admin, edited, 0)))
}
