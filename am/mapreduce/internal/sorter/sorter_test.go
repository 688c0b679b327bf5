package sorter

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type record struct{ key, value string }

func scratch(t testing.TB) *os.File {
	file, err := Scratch(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func collect(t testing.TB, records Records) (all []record) {
	require.NoError(t, records(func(key, value []byte) error {
		all = append(all, record{string(key), string(value)})
		return nil
	}))
	return all
}

func merged(t testing.TB, merger Merger, runs ...Run) (all []record) {
	require.NoError(t, merger.Merge(runs, func(records Records) error {
		all = collect(t, records)
		return nil
	}))
	return all
}

// awkwardKey often shares a long start with others, or differs from them only by zeros at its end.
func awkwardKey(random *rand.Rand) string {
	pieces := []string{"", "\x00", "\xff", "a", "b", "1234567", "a long common start"}
	key := ""
	for range random.IntN(5) {
		key += pieces[random.IntN(len(pieces))]
	}
	if random.IntN(500) == 0 {
		key += strings.Repeat("x", []int{maxRepeatedKey - len(key), maxRepeatedKey, 2 * ioBytes}[random.IntN(3)])
	}
	return key
}

func TestTheSortIsStableAtAnySizeOfMemory(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		merger := Merger{Dir: t.TempDir(), MemoryBytes: 1 << (10 + random.IntN(14)), FanIn: 2 + random.IntN(5)}
		want := make([][]record, 1+random.IntN(4))
		s, err := New(merger, len(want), nil)
		require.NoError(t, err)
		for i := range random.IntN(8000) {
			partition, r := random.IntN(len(want)), record{awkwardKey(random), strings.Repeat(strconv.Itoa(i), random.IntN(40))}
			want[partition] = append(want[partition], r)
			require.NoError(t, s.Add(partition, []byte(r.key), []byte(r.value)))
		}
		sent, received := scratch(t), scratch(t)
		runs, err := s.Finish(sent)
		require.NoError(t, err)
		s.Close()
		for partition, run := range runs {
			run, err = Receive(received, 3, run.Size, io.NewSectionReader(sent, run.Offset, run.Size))
			require.NoError(t, err)
			slices.SortStableFunc(want[partition], func(a, b record) int { return strings.Compare(a.key, b.key) })
			require.True(t, slices.Equal(want[partition], merged(t, merger, run)), "seed %d", seed)
		}
	}
}

func TestWhatACombinerEmitsIsSortedAgain(t *testing.T) {
	merger := Merger{Dir: t.TempDir(), MemoryBytes: 4 << 10, FanIn: 4}
	s, err := New(merger, 1, func(sorted Records, emit Emit) error {
		counts := map[string]int{}
		for _, r := range collect(t, sorted) {
			counts[r.key]++
		}
		for key, count := range counts {
			require.NoError(t, emit([]byte(key), []byte(strconv.Itoa(count))))
		}
		return nil
	})
	require.NoError(t, err)
	defer s.Close()
	for i := range 5000 {
		require.NoError(t, s.Add(0, []byte{byte(i % 10)}, nil))
	}
	runs, err := s.Finish(scratch(t))
	require.NoError(t, err)
	got, total := merged(t, merger, runs...), 0
	for _, r := range got {
		count, _ := strconv.Atoi(r.value)
		total += count
	}
	require.Equal(t, 5000, total)
	require.Less(t, len(got), 1000)
	require.Positive(t, s.SpilledBytes())
	require.True(t, slices.IsSortedFunc(got, func(a, b record) int { return strings.Compare(a.key, b.key) }))
}

func TestAChangedOrShortRunIsNotReceived(t *testing.T) {
	file := scratch(t)
	run, err := newRunWriter(file, 0).write(func(emit Emit) error { return emit([]byte("key"), []byte("value")) })
	require.NoError(t, err)
	content, err := io.ReadAll(file)
	require.NoError(t, err)
	for i := range content {
		changed := slices.Clone(content)
		changed[i]++
		_, err = Receive(file, 0, run.Size, bytes.NewReader(changed))
		require.ErrorIs(t, err, ErrDamaged)
		_, err = Receive(file, 0, run.Size, bytes.NewReader(content[:i]))
		require.Error(t, err)
	}
}

func TestLongRecordsNarrowAMerge(t *testing.T) {
	merger, long := Merger{MemoryBytes: 10 << 20, FanIn: 100}, Run{Size: 1 << 30, longest: 3 << 20}
	require.Equal(t, 3, merger.fitting(slices.Repeat([]Run{long}, 50)))
	require.Equal(t, 50, merger.fitting(slices.Repeat([]Run{{Size: 1 << 30, longest: 100}}, 50)))
}

func BenchmarkSortAndMerge(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 0))
	for name, draw := range map[string]func() uint64{"words": rand.NewZipf(random, 1.1, 2, 200_000).Uint64, "distinct": random.Uint64} {
		keys := make([][]byte, 4<<20)
		for i := range keys {
			keys[i] = fmt.Appendf(nil, "%x", uint32(draw()*2654435761))
		}
		b.Run(name, func(b *testing.B) {
			merger, file := Merger{Dir: b.TempDir(), MemoryBytes: 64 << 20, FanIn: 128}, scratch(b)
			for b.Loop() {
				s, err := New(merger, 3, nil)
				require.NoError(b, err)
				for _, key := range keys {
					_ = s.Add(int(key[0])%3, key, key[:1])
				}
				_, err = s.Finish(file)
				require.NoError(b, err)
				s.Close()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(keys)), "ns/record")
		})
	}
}
