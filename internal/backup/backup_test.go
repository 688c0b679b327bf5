package backup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/audit"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/testlog"
	"github.com/clew/clew/internal/testpeer"
)

func TestMain(m *testing.M) { os.Exit(testpeer.Main(m)) }

// sample is a generated cluster with a key of its own, stopped in the middle of its work.
type sample struct {
	Source
	t         *testing.T
	key       auth.Key
	store     string
	generator *testlog.Generator
	writer    *eventlog.Writer
}

func newSample(t *testing.T) *sample {
	s := &sample{t: t, store: t.TempDir(), generator: testlog.New(testlog.NewMemory(), testlog.Options{Seed: 1})}
	s.Log, s.KeyFile, s.Uploads = testlog.NewMemory(), filepath.Join(t.TempDir(), "key"), folder(s.store)
	s.writer = eventlog.NewWriter(s.Log, eventlog.Position{})
	var err error
	s.key, err = auth.ReadOrCreateKey(s.KeyFile)
	require.NoError(t, err)
	s.grow(40)
	s.upload("one")
	return s
}

func (s *sample) grow(commits int) {
	for range commits {
		commit, err := s.generator.Next(s.t.Context())
		require.NoError(s.t, err)
		var batch api.EventBatch
		require.NoError(s.t, proto.Unmarshal(commit.Payload, &batch))
		if commit.Slot == 1 {
			batch.Events[0].GetClusterCreated().KeyId = s.key.ID()
		}
		payload, err := proto.Marshal(&batch)
		require.NoError(s.t, err)
		_, err = s.writer.Append(s.t.Context(), commit.TimeMs, payload)
		require.NoError(s.t, err)
	}
}

func digestOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func (s *sample) upload(content string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.store, digestOf(content)), []byte(content), 0o644))
}

func (s *sample) save() string {
	dir := filepath.Join(s.t.TempDir(), "backup")
	_, err := Save(s.t.Context(), s.Source, dir, nil)
	require.NoError(s.t, err)
	return dir
}

func verify(t *testing.T, dir string) audit.Report {
	log, err := eventlog.OpenEmbeddedReadOnly(filepath.Join(dir, logName))
	require.NoError(t, err)
	defer func() { require.NoError(t, log.Close()) }()
	report, err := audit.Verify(t.Context(), log, audit.Options{})
	require.NoError(t, err)
	return report
}

// contents also checks that nobody else can read a file.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		require.Zero(t, info.Mode().Perm()&0o077, path)
		if !entry.IsDir() {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			files[path[len(dir)+1:]] = string(content)
		}
		return nil
	}))
	return files
}

func TestARepeatBringsABackupUpToDateAndARestoreGivesItAllBack(t *testing.T) {
	s := newSample(t)
	dir := s.save()
	s.grow(5)
	s.upload("two")
	require.NoError(t, os.WriteFile(filepath.Join(s.store, "partial-1"), nil, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(s.store, digestOf("three")), []byte("rotten"), 0o600))
	s.KeyFile = "/nowhere" // The backup has it already.
	result, err := Save(t.Context(), s.Source, dir, nil)
	require.NoError(t, err)
	require.Equal(t, Result{Head: s.writer.Position(), Added: 5, KeyID: s.key.ID(), HasKey: true, Uploads: 2, BadUploads: []string{digestOf("three")}}, result)
	require.Len(t, contents(t, dir), 5)
	require.ErrorContains(t, CheckStart(dir, ""), "is a backup")

	data := filepath.Join(t.TempDir(), "data")
	_, err = Restore(t.Context(), dir, Target{Data: data, KeepRunning: true}, nil)
	require.NoError(t, err)
	require.NoError(t, CheckStart(data, ""))
	require.Equal(t, s.writer.Position(), verify(t, data).Head)
	files := contents(t, data)
	require.Len(t, files, 4)
	require.Equal(t, fmt.Sprintf("%x\n", []byte(s.key)), files[keyName])
	require.Equal(t, "two", files["store/uploads/"+digestOf("two")])

	_, err = Restore(t.Context(), dir, Target{Data: data}, nil)
	require.ErrorContains(t, err, "already has a log")
	require.Equal(t, files, contents(t, data))
}

func TestARestoreEndsWhatWasLiveAndBillsOnlyWhatTheBackupKnows(t *testing.T) {
	s, data := newSample(t), t.TempDir()
	before := verify(t, s.save())
	require.NotEmpty(t, before.State.Containers)
	want := before.MbMs.Int64()
	for _, container := range before.State.Containers {
		want += container.Record.GetResource().GetMemoryMb() * (before.Head.TimeMs - container.Record.GetGrantedMs())
	}
	result, err := Restore(t.Context(), s.save(), Target{Data: data}, nil)
	require.NoError(t, err)
	require.Equal(t, len(before.State.Containers), result.GivenUp.Containers)
	require.NotEmpty(t, result.GivenUp.Killed)
	after := verify(t, data)
	require.Empty(t, after.State.Containers)
	require.Equal(t, want, after.MbMs.Int64())
	for _, node := range after.State.Nodes {
		require.False(t, node.Usable())
	}
	for _, app := range after.State.Apps {
		require.True(t, app.Finished())
	}
	require.Empty(t, after.State.Issued)
	require.Equal(t, result.GivenUp.NextApplication, after.State.NextAppID().String())
}

func TestARestoreSkipsTheIdsThatTheLostTimeMayHaveUsed(t *testing.T) {
	require.EqualValues(t, 20_000, lastSkipped(7, time.Second))
	require.EqualValues(t, 880_000, lastSkipped(7, 24*time.Hour))
	require.EqualValues(t, 10_020_000, lastSkipped(7, 365*24*time.Hour))
	require.EqualValues(t, math.MaxInt32, lastSkipped(math.MaxInt32-5, time.Hour))
}

func TestNothingIsOverwrittenOrHalfMade(t *testing.T) {
	s, other := newSample(t), newSample(t)
	dir := s.save()
	before := contents(t, dir)
	_, err := Save(t.Context(), other.Source, dir, nil)
	require.ErrorContains(t, err, "another cluster")
	_, err = Save(t.Context(), s.Source, s.store, nil)
	require.ErrorContains(t, err, "neither an empty folder nor a backup")
	_, err = Restore(t.Context(), dir, Target{Data: dir}, nil)
	require.ErrorContains(t, err, "is a backup")
	_, err = Restore(t.Context(), s.store, Target{Data: t.TempDir()}, nil)
	require.ErrorContains(t, err, "is not a backup")
	_, err = Restore(t.Context(), dir, Target{Data: t.TempDir(), KeyFile: other.KeyFile}, nil)
	require.ErrorContains(t, err, "is not this cluster's key")
	_, err = Restore(t.Context(), dir, Target{Data: s.KeyFile}, nil)
	require.ErrorContains(t, err, "is not a folder")
	require.Equal(t, before, contents(t, dir))

	fresh := filepath.Join(t.TempDir(), "new")
	s.KeyFile = other.KeyFile
	_, err = Save(t.Context(), s.Source, fresh, nil)
	require.ErrorAs(t, err, new(*KeyError))
	require.NoDirExists(t, fresh)

	// The note is of a later backup than the log: the log was swapped for an older one.
	require.NoError(t, writeNote(dir, backupName, backupNote{Version: noteVersion, KeyID: s.key.ID(), Hash: other.writer.Position().Hash.String()}))
	_, err = Restore(t.Context(), dir, Target{Data: fresh}, nil)
	require.ErrorIs(t, err, audit.ErrNotInChain)
	require.NoDirExists(t, fresh)
}

// faulty changes what a store gives for one offset.
type faulty struct {
	eventlog.Store
	at     eventlog.Offset
	change func([]byte) ([]byte, error)
}

func (f faulty) Read(ctx context.Context, from eventlog.Offset, _ int) ([]eventlog.Record, error) {
	records, err := f.Store.Read(ctx, from, 1)
	if from == f.at && err == nil {
		records = slices.Clone(records)
		records[0].Value, err = f.change(slices.Clone(records[0].Value))
	}
	return records, err
}

func TestAnInterruptedBackupIsNotRestoredAndCanGoOn(t *testing.T) {
	s, dir := newSample(t), t.TempDir()
	broken := s.Source
	broken.Log = faulty{s.Log, 11, func(value []byte) ([]byte, error) {
		if !exists(filepath.Join(dir, backupName)) { // The search for keys comes before the copy.
			return value, nil
		}
		return nil, errors.New("the network is down")
	}}
	_, err := Save(t.Context(), broken, dir, nil)
	require.ErrorContains(t, err, "the network is down")
	_, err = Restore(t.Context(), dir, Target{Data: t.TempDir()}, nil)
	require.ErrorContains(t, err, "never finished")
	result, err := Save(t.Context(), s.Source, dir, nil)
	require.NoError(t, err)
	require.EqualValues(t, 40-11, result.Added)
}

func TestASalvageStopsAtDamageOrAtABrokenInvariant(t *testing.T) {
	s := newSample(t)
	// The first event applies, so the state of a careless salvage would be wrong.
	bad, err := proto.Marshal(&api.EventBatch{Events: []*api.Event{
		testlog.NewEvent(1, &api.NodeRegistered{Spec: &api.NodeSpec{Id: "late:1", Incarnation: "i"}}), testlog.NewEvent(1, &api.ContainerEnded{}),
	}})
	require.NoError(t, err)
	_, err = s.writer.Append(t.Context(), 0, bad)
	require.NoError(t, err)
	for firstBad, log := range map[eventlog.Slot]eventlog.Store{
		41: s.Log,
		30: faulty{s.Log, 29, func(value []byte) ([]byte, error) { return append(value, 0), nil }},
	} {
		data := t.TempDir()
		result, damage, err := Salvage(t.Context(), Source{Log: log, KeyFile: s.KeyFile}, Target{Data: data}, nil)
		require.NoError(t, err)
		require.Equal(t, []eventlog.Slot{firstBad - 1, firstBad, 41}, []eventlog.Slot{result.Head.Slot, damage.Fault.Slot, damage.Loss.Last.Slot})
		require.Equal(t, firstBad, verify(t, data).Head.Slot, "with the commit that gives up the nodes")
	}
}

func TestAnUnfinishedMigrationStopsEveryStartUntilItIsRunAgain(t *testing.T) {
	kafka := eventlog.KafkaOptions{Brokers: []string{testpeer.SharedKafka(t).Addr}, Topic: "moved"}
	s, data := newSample(t), t.TempDir()
	_, err := Restore(t.Context(), s.save(), Target{Data: data, KeepRunning: true}, nil)
	require.NoError(t, err)
	err = Target{Data: data, Kafka: &kafka}.fillTopic(t.Context(), func(topic eventlog.Store) error {
		_, err := eventlog.Copy(t.Context(), s.Log, topic, eventlog.CopyOptions{Through: 10})
		return errors.Join(err, context.Canceled)
	})
	require.ErrorContains(t, err, "run this again")
	require.ErrorContains(t, CheckStart(data, ""), "did not finish")
	require.ErrorContains(t, CheckStart(data, "moved"), "did not finish")

	result, err := Migrate(t.Context(), data, kafka, nil)
	require.NoError(t, err)
	require.Equal(t, s.writer.Position(), result.Head)
	require.EqualValues(t, 30, result.Added)
	require.NoError(t, CheckStart(data, "moved"))
	for _, err := range []error{CheckStart(data, ""), CheckStart(data, "clew"), CheckEmbedded(data)} {
		require.ErrorContains(t, err, "--topic moved")
	}
	_, err = Restore(t.Context(), s.save(), Target{Data: t.TempDir(), Kafka: &kafka}, nil)
	require.ErrorContains(t, err, "already has a log")
}
