package nm_test

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/hadoop/shuffle"
	"github.com/clew/clew/internal/testpeer"
	"github.com/clew/clew/nm"
)

// writeOutput is a map task whose one partition is the five bytes "hello".
func (r *rig) writeOutput(key shuffle.Key, then string) *api.LaunchSpec {
	dir := r.t.TempDir()
	require.NoError(r.t, shuffle.WriteIndex(dir, []shuffle.Segment{{RawBytes: 5, StoredBytes: 5}}))
	index, err := os.ReadFile(filepath.Join(dir, shuffle.IndexName))
	require.NoError(r.t, err)
	spec := sh(`set -e; index=$PWD/index; mkdir -p "$LOCAL_DIRS/output/m"; cd "$LOCAL_DIRS/output"
		cp "$index" m/file.out.index; printf hello >m/file.out; `+then, r.upload("index", index))
	spec.ServiceData = map[string][]byte{shuffle.Service: key.ServiceData()}
	return spec
}

func (r *rig) fetchOutput(address string, key shuffle.Key, mapID string) (output string, err error) {
	client := shuffle.NewClient(attempt.App.String(), key)
	defer client.Close()
	err = client.Fetch(r.t.Context(), "http://"+address, 0, []string{mapID}, func(_ string, _ shuffle.Segment, stored io.Reader) error {
		data, err := io.ReadAll(stored)
		output = string(data)
		return err
	})
	return output, err
}

func TestMapOutputIsServedAcrossARestartUntilItsApplicationEnds(t *testing.T) {
	t.Parallel()
	r, key, port := newRig(t), shuffle.NewKey(), testpeer.FreePort(t)
	r.options.Adapters = []adapter.NodeAdapter{shuffle.Options{Port: port}.Attach}
	r.startNode()
	start := r.grant(r.writeOutput(key, `echo $NM_AUX_SERVICE_mapreduce_shuffle`))
	response, err := r.client.StartContainers(t.Context(), connect.NewRequest(&api.StartContainersRequest{Starts: []*api.StartContainersRequest_Start{start}}))
	require.NoError(t, err)
	metaData := binary.BigEndian.AppendUint32(nil, uint32(port))
	require.Equal(t, map[string][]byte{shuffle.Service: metaData}, response.Msg.GetServiceMetaData())
	require.Equal(t, base64.StdEncoding.EncodeToString(metaData)+"\n", r.stdout(start.GetContainerId()))
	require.Zero(t, r.exit(start.GetContainerId()).GetStatus())

	require.NoError(t, r.node.Close())
	r.startNode()
	for _, address := range []string{r.id, fmt.Sprint("127.0.0.1:", port)} {
		output, err := r.fetchOutput(address, key, "m")
		require.NoError(t, err)
		require.Equal(t, "hello", output)
	}

	r.order(&api.Order{Body: &api.Order_Clean_{Clean: &api.Order_Clean{ApplicationId: attempt.App.String()}}})
	r.reported(attempt.App.String(), "cleaned")
	require.NoError(t, r.node.Close())
	r.update(func() { r.orders = nil })
	r.startNode()
	_, err = r.fetchOutput(r.id, key, "m")
	require.ErrorContains(t, err, "no output of the job")
	r.update(func() { require.Empty(t, r.registration.GetApplicationIds()) })
}

func TestALaunchWithBadServiceDataIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = taken.Close() }()
	r.options.Adapters = []adapter.NodeAdapter{shuffle.Options{Port: taken.Addr().(*net.TCPAddr).Port}.Attach}
	r.startNode()
	for cause, data := range map[string]map[string][]byte{
		"it has [mapreduce_shuffle]": {"spark_shuffle": nil},
		"not a Hadoop job token":     {shuffle.Service: []byte("secret")},
		"the limit is 65536":         {shuffle.Service: make([]byte, 1<<17)},
	} {
		require.ErrorContains(t, r.try(r.grant(&api.LaunchSpec{Arguments: []string{"true"}, ServiceData: data})), cause)
	}
	_, own, _ := net.SplitHostPort(r.id)
	metaData, err := base64.StdEncoding.DecodeString(strings.TrimSpace(r.stdout(r.launch(sh(`echo $NM_AUX_SERVICE_mapreduce_shuffle`)))))
	require.NoError(t, err)
	require.Equal(t, own, fmt.Sprint(binary.BigEndian.Uint32(metaData)), "the node's own port stands in for one that is taken")
}

func TestAShuffleSettingThatCannotBeMetDoesNotKeepTheNodeDown(t *testing.T) {
	t.Parallel()
	r, key := newRig(t), shuffle.NewKey()
	r.options.Adapters = []adapter.NodeAdapter{shuffle.Options{TLS: true}.Attach}
	r.startNode()
	require.Zero(t, r.exit(r.launch(r.writeOutput(key, "true"))).GetStatus())
}

func TestARootNodeServesOnlyWhatTheApplicationCouldReadInItsOwnFolder(t *testing.T) {
	r, key := usersRig(t, nm.Users{AsSubmitter: true}), shuffle.NewKey()
	r.options.Adapters = []adapter.NodeAdapter{shuffle.Options{}.Attach}
	r.startNode()
	outside := filepath.Join(filepath.Dir(r.options.DataDir), "outside")
	require.NoError(t, os.Mkdir(outside, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(outside, shuffle.DataName), []byte("other"), 0o644))
	require.NoError(t, shuffle.WriteIndex(outside, []shuffle.Segment{{StoredBytes: 5}}))
	require.NoError(t, os.Chmod(filepath.Join(outside, shuffle.IndexName), 0o644))
	spec := r.writeOutput(key, `for d in link closed pipe; do mkdir $d; cp m/file.out.index $d; done
		ln -s "$OUTSIDE/file.out" link/file.out; ln -s "$OUTSIDE" folder`)
	spec.Environment = map[string]string{"OUTSIDE": outside}
	exit := r.exit(r.launch(spec, func(c *api.Claims) { c.User = "daemon" }))
	require.Zero(t, exit.GetStatus(), exit)
	outputs := filepath.Join(r.options.DataDir, "usercache/daemon/appcache", attempt.App.String(), "local/output")
	require.NoError(t, os.WriteFile(filepath.Join(outputs, "closed", shuffle.DataName), []byte("root's"), 0o600))
	require.NoError(t, syscall.Mkfifo(filepath.Join(outputs, "pipe", shuffle.DataName), 0o644))

	output, err := r.fetchOutput(r.id, key, "m")
	require.NoError(t, err)
	require.Equal(t, "hello", output)
	for _, id := range []string{"link", "folder", "closed", "pipe"} {
		_, err := r.fetchOutput(r.id, key, id)
		require.ErrorAs(t, err, new(*shuffle.MissingError), id)
	}
}
