package eventlog

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// closedLog returns the bytes of a log of small and large commits that was closed cleanly.
func closedLog(t *testing.T) ([]byte, []Commit) {
	dir := t.TempDir()
	store := embeddedIn(t, dir)
	w := NewWriter(store, Position{})
	written := write(t, w, 60)
	large, err := w.Append(t.Context(), 1000, bytes.Repeat([]byte("large"), largeBytes/4))
	require.NoError(t, err)
	written = append(append(written, large), write(t, w, 30)...)
	require.NoError(t, store.Close())
	file, err := os.ReadFile(filepath.Join(dir, embeddedFile))
	require.NoError(t, err)
	return file, written
}

func folderWith(t *testing.T, file []byte) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, embeddedFile), file, 0o600))
	return dir
}

func TestReopenedLogGoesOn(t *testing.T) {
	file, written := closedLog(t)
	store := embeddedIn(t, folderWith(t, file))
	head, err := Head(t.Context(), store)
	require.NoError(t, err)
	require.Equal(t, append(written, write(t, NewWriter(store, head), 1)...), history(t, store))
}

func TestReadOnlyChangesNothing(t *testing.T) {
	_, err := OpenEmbeddedReadOnly(filepath.Join(t.TempDir(), "absent"))
	require.ErrorIs(t, err, ErrNoLog)

	file, written := closedLog(t)
	dir := folderWith(t, file)
	store, err := OpenEmbeddedReadOnly(dir)
	require.NoError(t, err)
	require.Equal(t, written, history(t, store))
	_, err = NewWriter(store, written[len(written)-1].Position).Append(t.Context(), 1, nil)
	require.ErrorIs(t, err, ErrReadOnly)
	require.NoError(t, store.Close())
	after, err := os.ReadFile(filepath.Join(dir, embeddedFile))
	require.NoError(t, err)
	require.True(t, bytes.Equal(file, after))
}

func TestFolderInUseIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	embeddedIn(t, dir)
	for _, open := range []func(string) (Store, error){OpenEmbedded, OpenEmbeddedReadOnly} {
		_, err := open(dir)
		require.ErrorIs(t, err, ErrInUse)
		require.ErrorContains(t, err, dir)
	}
}

func TestOldDamageStopsAReplayButNotTheTail(t *testing.T) {
	file, written := closedLog(t)
	store := embeddedIn(t, folderWith(t, bytes.ReplaceAll(file, []byte("payload 17"), []byte("payload 71"))))
	_, err := readAll(NewReader(store, Position{}))
	requireDamage(t, err, 17, 16)
	head, err := Head(t.Context(), store)
	require.NoError(t, err)
	require.Equal(t, written[len(written)-1].Position, head)
	write(t, NewWriter(store, head), 1)
}

// Whatever happens to the file, the answer is the whole history or an error: no panic, and no silent loss.
func TestDamagedFileGivesAnError(t *testing.T) {
	t.Parallel()
	file, written := closedLog(t)
	page := os.Getpagesize()
	used := (len(bytes.TrimRight(file, "\x00"))/page + 1) * page
	file = file[:used]
	random := rand.New(rand.NewPCG(1, 2))
	dir := t.TempDir()
	noticed := 0
	try := func(what string, file []byte) {
		require.NoError(t, os.RemoveAll(filepath.Join(dir, embeddedFile)))
		require.NoError(t, os.WriteFile(filepath.Join(dir, embeddedFile), file, 0o600))
		for _, open := range []func(string) (Store, error){OpenEmbeddedReadOnly, OpenEmbedded} {
			store, err := open(dir)
			got := []Commit{}
			if err == nil {
				got, err = readAll(NewReader(store, Position{}))
				if s := store.(*embedded); !s.db.IsReadOnly() {
					s.db.NoSync, s.db.NoGrowSync = true, true // Thousands of flushes would show nothing more.
					_, err := store.Append(t.Context(), 0, []byte("more"))
					require.True(t, err == nil || is[*DamagedError](err), "%s: %v", what, err)
				}
				require.NoError(t, store.Close(), what)
			}
			if err == nil {
				require.Len(t, got, len(written), what)
			} else {
				require.True(t, is[*DamagedError](err), "%s: %v", what, err)
				noticed++
			}
			for i, c := range got {
				require.Equal(t, written[i].Hash, c.Hash, what)
			}
		}
	}
	try("text", bytes.Repeat([]byte("not a log\n"), 2000))
	for start := 0; start < used; start += page {
		try(fmt.Sprint("cut at ", start+1), file[:start+1])
		zeroed := bytes.Clone(file)
		clear(zeroed[start : start+page])
		try(fmt.Sprint("zeroed page at ", start), zeroed)
		for at := start; at < start+96; at++ { // The page's header and first entries.
			flip := byte(1) << random.IntN(8)
			file[at] ^= flip
			try(fmt.Sprintf("byte %d xor %#x", at, flip), file)
			file[at] ^= flip
		}
	}
	require.Greater(t, noticed, 500)
}

func TestPageThatPointsAtItselfIsDamage(t *testing.T) {
	file, _ := closedLog(t)
	size := os.Getpagesize()
	for child := range 3 {
		cyclic := bytes.Clone(file)
		for start := 0; start < len(cyclic); start += size {
			if n, err := parseNode(cyclic[start : start+size]); err == nil && !n.isLeaf() {
				i := []int{0, n.len() / 2, n.len() - 1}[child]
				hostOrder.PutUint64(n[pageHeaderBytes+i*elementBytes+8:], uint64(start/size))
			}
		}
		store, err := OpenEmbeddedReadOnly(folderWith(t, cyclic))
		_, err = readAll(NewReader(closeAtEnd(t, store, err), Position{}))
		require.True(t, is[*DamagedError](err), err)
	}
}

func TestDeepTreeIsReadFromEveryOffset(t *testing.T) {
	dir := t.TempDir()
	store := embeddedIn(t, dir)
	values := make([][]byte, 2000)
	for i := range values {
		values[i] = bytes.Repeat(fmt.Append(nil, i), 1+i%7*200)
	}
	for batch := range slices.Chunk(values, 50) {
		late(t, store, batch...)
	}
	require.NoError(t, store.Close())
	store = embeddedIn(t, dir)
	for from := range values {
		records, err := store.Read(t.Context(), Offset(from), 10_000)
		require.NoError(t, err)
		require.NotEmpty(t, records)
		for i, record := range records {
			require.Equal(t, Record{Offset: Offset(from + i), Value: values[from+i]}, record)
		}
	}
}

func TestLongLogLeavesLittleResident(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	dir := t.TempDir()
	store := embeddedIn(t, dir)
	w := NewWriter(store, Position{})
	for range 900 { // Up to just below 16 MiB, where bbolt would map the file afresh.
		_, err := w.Append(t.Context(), 1, make([]byte, 15_000))
		require.NoError(t, err)
	}
	require.Len(t, history(t, store), 900)
	maps, err := os.ReadFile("/proc/self/smaps")
	require.NoError(t, err)
	match := regexp.MustCompile(`(?s)`+regexp.QuoteMeta(store.String())+`.*?Rss:\s+(\d+)`).FindAllSubmatch(maps, -1)
	require.NotEmpty(t, match)
	residentKiB := 0
	for _, m := range match {
		kib, err := strconv.Atoi(string(m[1]))
		require.NoError(t, err)
		residentKiB += kib
	}
	require.Less(t, residentKiB, 4<<10)
}
