package ipc

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

var quiet = slog.New(slog.DiscardHandler)

func TestCallersCannotMultiplyTheLabels(t *testing.T) {
	exported := map[unknownName]int{}
	unknown := newUnknownCalls(quiet, func(name unknownName) { exported[name]++ })
	for i := range 1000 {
		unknown.count(clientProtocol, "listReservations")
		unknown.count(clientProtocol, strings.Repeat("a", i%40)+strings.Repeat("b", i/40))
		unknown.count(masterProtocol, "line\nbreak")
		unknown.count(strings.Repeat("p", i), "allocate")
	}
	require.LessOrEqual(t, len(exported), maxUnknownNames+len(protocolLabels)+1)
	for _, name := range []unknownName{{"client", "listReservations"}, {"master", otherName}, {otherName, otherName}} {
		require.Equal(t, 1000, exported[name], name)
	}
}

func TestACallWaitsForABusyDaemonAndIsThenSentOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failing := func(times int, kind api.ErrorKind) error {
			return patiently(t.Context(), func(context.Context) error {
				if times--; times >= 0 {
					return api.Errorf(kind, "why")
				}
				return nil
			}, classRetry)
		}
		require.NoError(t, failing(20, api.ErrorKind_ERROR_KIND_UNAVAILABLE))
		require.Equal(t, &hrpc.Exception{Class: classRetry, Message: "why"}, failing(1000, api.ErrorKind_ERROR_KIND_UNAVAILABLE))
		require.Equal(t, &hrpc.Exception{Class: classStandby, Message: "why"}, failing(1, api.ErrorKind_ERROR_KIND_NOT_LEADER))
		require.Equal(t, &hrpc.Exception{Class: classYarn, Message: "why"}, failing(1, api.ErrorKind_ERROR_KIND_REJECTED))
	})
}

func TestOnlySoManyListsAreGatheredAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun atomic.Int32
		finish := make(chan struct{})
		list := inTurn(make(turns, maxOpenLists), func(context.Context, int) (int, error) {
			begun.Add(1)
			<-finish
			return 0, nil
		})
		for range 64 {
			go func() { _, _ = list(t.Context(), 0) }()
		}
		synctest.Wait()
		require.EqualValues(t, maxOpenLists, begun.Load())
		close(finish)
		synctest.Wait()
		require.EqualValues(t, 64, begun.Load())
	})
}

func TestAManagerFindsItsOwnAddresses(t *testing.T) {
	all := []config.HadoopManager{{ID: "far", Web: "192.0.2.1:1"}, {ID: "one", Web: "127.0.0.1:1"}, {ID: "two", Web: "127.0.0.1:2"}}
	own := func(url string, hadoop config.Hadoop) string {
		return manager{Manager: &adapter.Manager{URL: url, Logger: quiet}}.ownEntry(hadoop).ID
	}
	require.Equal(t, "far", own("http://127.0.0.1:2", config.Hadoop{Managers: all, Own: "far"}))
	require.Equal(t, "one", own("http://127.0.0.1:9", config.Hadoop{Managers: all[:2]}))
	require.Equal(t, "two", own("http://127.0.0.1:2", config.Hadoop{Managers: all}))
	require.Empty(t, own("http://127.0.0.1:9", config.Hadoop{Managers: all}))
}

func TestAPortThatIsTakenIsAnErrorOnlyIfItsKeyIsSet(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = taken.Close() }()
	for level, implied := range map[string]bool{"WARN": true, "ERROR": false} {
		var log strings.Builder
		m := manager{Manager: &adapter.Manager{Logger: slog.New(slog.NewTextHandler(&log, nil))}}
		m.open(config.HadoopPort{Listen: taken.Addr().String(), Implied: implied}, nil)
		require.Regexp(t, level+".*stays shut.*give it a free port", log.String())
	}
}

func TestAFilesAddressSurvivesItsOddCharacters(t *testing.T) {
	for want, from := range map[string]*yarnpb.LocalResource_URL{
		"hdfs://nn:8020/a%20b/c%23d%25.jar": {Scheme: new("hdfs"), Host: new("nn"), Port: new(int32(8020)), Path: new("/a b/c#d%.jar")},
		"hdfs://prod/x":                     {Scheme: new("hdfs"), Host: new("prod"), Port: new(int32(-1)), Path: new("/x")},
		"hdfs://[::1]:9/x":                  {Scheme: new("hdfs"), Host: new("[::1]"), Port: new(int32(9)), Path: new("/x")},
		"https://me:secret@repo/x":          {Scheme: new("https"), UserInfo: new("me:secret"), Host: new("repo"), Path: new("/x")},
		"file:///x":                         {Scheme: new("file"), Path: new("/x")},
		"/x":                                {Path: new("/x")},
	} {
		require.Equal(t, want, file(&yarnpb.LaunchContext_File{Value: &yarnpb.LocalResource{Url: from}}).GetUrl())
	}
}

func TestASubmissionIsTranslatedOrRefusedWithItsReason(t *testing.T) {
	size := func(mb int64) *yarnpb.Resource { return &yarnpb.Resource{MemoryMb: &mb} }
	submission := &yarnpb.Submission{
		Resource: size(1), FailureWindowMs: new(int64(-1)), Timeouts: []*yarnpb.Submission_Timeout{{Seconds: new(int64(90))}},
		MasterAsks: []*yarnpb.Ask{{Place: new("*"), Resource: size(2), Label: new("gpu")}, {Place: new("n1"), Resource: size(3)}},
		Launch:     &yarnpb.LaunchContext{Acls: []*yarnpb.Acl{{Kind: yarnpb.AccessKind_ACCESS_KIND_VIEW.Enum(), Acl: new("a,b ops")}}},
	}
	request, err := manager{}.submitRequest(submission)
	require.NoError(t, err)
	got := request.GetSubmission()
	require.Equal(t, []int64{2, 0, 90_000}, []int64{got.GetMasterResource().GetMemoryMb(), got.GetFailureWindowMs(), got.GetLifetimeMs()})
	require.Equal(t, "gpu", got.GetMasterLabel())
	require.Equal(t, "a,b ops", writeACL(0, got.GetViewAcl()).GetAcl())
	require.Nil(t, got.GetModifyAcl())
	require.Nil(t, got.Priority, "the queue's default applies")

	submission.MasterAsks[0].RelaxLocality = new(false)
	_, err = manager{}.submitRequest(submission)
	require.ErrorContains(t, err, "cannot pin a master")
}

func TestOnlyStandingPreemptionsAreAnnounced(t *testing.T) {
	const first, second, third = "container_1_0001_01_000002", "container_1_0001_01_000003", "container_e05_1_0001_01_000004"
	warning := func(id string, cancelled bool) *api.Notice {
		return &api.Notice{Body: &api.Notice_Preemption{Preemption: &api.PreemptionNotice{ContainerId: id, Cancelled: cancelled}}}
	}
	response := &yarnpb.AllocateResponse{}
	manager{}.addNotices(response, []*api.Notice{
		warning(first, false), warning(second, false), warning(third, false), warning(first, true), warning(third, true), warning(third, false),
		{Body: &api.Notice_Ended{Ended: &api.Completion{ContainerId: second, Exit: &api.Exit{Status: -102}}}},
	})
	victims := response.GetPreemption().GetStrict().GetVictims()
	require.Len(t, victims, 1)
	require.Equal(t, third, victims[0].GetId().ID().String())
	require.EqualValues(t, -102, response.GetEnded()[0].GetExitStatus())
}
