package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
)

// The release at feature level 2 wrote this log, and projections.tar.gz from it.
const levelTwo = "testdata/logs/level-2"

func TestADataFolderOfTheLastReleaseOpensWhole(t *testing.T) {
	s := newSandbox(t)
	s.write("data/cluster.key", storedFile(t, levelTwo, "cluster.key"))
	require.NoError(t, os.Chmod(s.path("data", "cluster.key"), 0o600))
	unpack := exec.CommandContext(t.Context(), "sh", "-c",
		`mkdir "$1/log" "$1/projections" && gzip -dc commits.db.gz >"$1/log/commits.db" && tar -xzf projections.tar.gz -C "$1/projections"`, "sh", s.path("data"))
	unpack.Dir = filepath.FromSlash(levelTwo)
	said, err := unpack.CombinedOutput()
	require.NoError(t, err, string(said))
	verdict, was := decodeJSON[auditVerdict](t, storedFile(t, levelTwo, "verdict.json")), &api.State{}
	require.NoError(t, protojson.Unmarshal([]byte(storedFile(t, levelTwo, "state.json")), was))

	c := s.rm()
	admin, err := client.New(client.Options{Managers: []string{c.url}, Token: strings.TrimSpace(storedFile(t, c.data, "admin.token")), Patience: patience})
	require.NoError(t, err)
	defer admin.Close()
	then, err := admin.GetCluster(t.Context(), &api.GetClusterRequest{AtMs: was.GetCluster().GetTimeMs()})
	require.NoError(t, err)
	require.EqualValues(t, verdict.Applications, then.GetApplications().GetSubmitted())
	require.EqualValues(t, len(was.GetContainers()), then.GetLoad().GetContainers())
	require.Equal(t, api.Policy_POLICY_FAIR, then.GetPolicy())
	found, err := admin.ListApplications(t.Context(), &api.ListApplicationsRequest{Search: "nightly"})
	require.NoError(t, err)
	require.Len(t, found.GetReports(), 1)
	moves, err := admin.ListAuditTrail(t.Context(), &api.ListAuditTrailRequest{Kinds: []string{"application_moved"}})
	require.NoError(t, err)
	require.Len(t, moves.GetEntries(), 1)

	labels := &api.AddLabelsRequest{Labels: []*api.LabelConfig{{Name: "ssd"}}}
	_, err = admin.AddLabels(t.Context(), labels)
	require.ErrorContains(t, err, "-raiseFeatureLevel 3")
	c.must("rmadmin", "-raiseFeatureLevel", "3")
	_, err = admin.AddLabels(t.Context(), labels)
	require.NoError(t, err)
	c.verified("--head", verdict.HeadHash)
	require.Contains(t, c.manager.stop().stderr, "they have schema version 2")
}
