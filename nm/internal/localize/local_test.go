package localize

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/nm/internal/account"
)

// site is a folder that everybody can pass through, and a cache in it.
type site struct {
	t     *testing.T
	dir   string
	cache *Cache
	apps  int
}

func newSite(t *testing.T) *site {
	dir, err := os.MkdirTemp("/tmp", "clew-localize-")
	require.NoError(t, err)
	t.Cleanup(func() { remove(dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	return &site{t: t, dir: dir, cache: Open(filepath.Join(dir, "cache"), 1<<20, DefaultLimits, remove)}
}

func (s *site) write(name, content string, dirMode, mode fs.FileMode) string {
	path := filepath.Join(s.dir, name)
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o600))
	require.NoError(s.t, os.Chmod(path, mode))
	require.NoError(s.t, os.Chmod(filepath.Dir(path), dirMode))
	return path
}

// get localizes a path for a new application.
func (s *site) get(path string, visibility Visibility, as *account.Account) (string, error) {
	s.apps++
	return s.cache.Application(fmt.Sprint(s.apps)).Get(s.t.Context(), Request{
		Resource: Resource{URL: "file://" + path, Name: "copy", Visibility: visibility}, User: "ada", Account: as,
	})
}

func (s *site) must(path string, visibility Visibility, as *account.Account) string {
	copied, err := s.get(path, visibility, as)
	require.NoError(s.t, err)
	copied, err = filepath.EvalSymlinks(copied)
	require.NoError(s.t, err)
	return copied
}

func TestLocalFilesAndFoldersAreCopiedAgainWhenTheyChange(t *testing.T) {
	s := newSite(t)
	source := s.write("d/a b", "A", 0o700, 0o600)
	require.NoError(t, os.Symlink("a b", filepath.Join(s.dir, "d/link")))
	file, tree := s.must(s.dir+"/d/link", Private, nil), s.must(s.dir+"/d", Private, nil)
	require.Equal(t, "AA", read(t, file)+read(t, tree, "link"))
	require.Equal(t, file, s.must(s.dir+"/d/a%20b", Private, nil))
	require.Equal(t, tree, s.must(s.dir+"/d/", Private, nil))

	s.write("d/a b", "B", 0o700, 0o600)
	require.NoError(t, os.Chtimes(source, time.Time{}, time.Now().Add(time.Minute)))
	require.Equal(t, "BB", read(t, s.must(source, Private, nil))+read(t, s.must(s.dir+"/d", Private, nil), "a b"))

	_, err := s.cache.Application("sized").Get(t.Context(), Request{Resource: Resource{URL: "file:" + source, Name: "f", Size: 2}})
	require.ErrorContains(t, err, "it has 1 bytes, and had 2")
	require.NoError(t, syscall.Mkfifo(s.dir+"/d/pipe", 0o600))
	for path, want := range map[string]string{
		s.dir + "/none": "none does not exist on this node", s.dir + "/d/pipe": "neither a file", s.dir + "/d": "pipe is neither a file",
		"/proc/self/comm": "neither a file",
	} {
		_, err = s.get(path, OfApplication, nil)
		require.ErrorContains(t, err, want)
	}
}

func TestOnlyWhatIsOpenToEverybodyIsPublic(t *testing.T) {
	s := newSite(t)
	require.Equal(t, "A", read(t, s.must(s.write("passable/open", "A", 0o711, 0o644), Public, nil)))
	for _, path := range []string{s.write("open/closed", "", 0o755, 0o640), s.write("closed/open", "", 0o750, 0o644), s.dir + "/open", s.dir + "/passable"} {
		_, err := s.get(path, Public, nil)
		require.ErrorIs(t, err, ErrNotPublic, path)
	}
}

func TestASubmitterGetsOnlyWhatTheyCouldRead(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act for another user")
	}
	s := newSite(t)
	ada, bob := &account.Account{UID: 64001, GID: 64001, Groups: []uint32{64003}}, &account.Account{UID: 64002, GID: 64002}
	closed, guarded := s.write("open/closed", "", 0o755, 0o640), s.write("closed/open", "", 0o700, 0o644)
	require.NoError(t, os.Symlink(guarded, s.dir+"/link"))
	held, err := os.Open(guarded)
	require.NoError(t, err)
	defer func() { _ = held.Close() }()
	descriptor := fmt.Sprint("/proc/self/fd/", held.Fd())
	for _, path := range []string{closed, guarded, s.dir + "/link", s.dir + "/open", descriptor} {
		for _, visibility := range []Visibility{OfApplication, Private} {
			s.must(path, visibility, nil) // A copy in the cache changes nothing.
			_, err := s.get(path, visibility, ada)
			require.Regexp(t, "cannot be read on this node|permission denied", err, path)
		}
	}
	_, err = openResolved(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), held.Fd()), false)
	require.ErrorIs(t, err, errSpecial)

	readable := func(as *account.Account, path string) bool {
		return as.Do(func() error { _, err := os.ReadFile(path); return err }) == nil
	}
	ofGroup := s.write("group/file", "", 0o755, 0o640)
	require.NoError(t, os.Chown(ofGroup, 0, 64003))
	for _, visibility := range []Visibility{OfApplication, Private} {
		copied := s.must(ofGroup, visibility, ada)
		require.Equal(t, []bool{true, false}, []bool{readable(ada, copied), readable(bob, copied)})
	}
	s.write("all/sub/file", "", 0o755, 0o644)
	require.NoError(t, os.Chmod(s.dir+"/all", 0o755))
	defer syscall.Umask(syscall.Umask(0o077))
	public := s.must(s.dir+"/all", Public, ada)
	require.True(t, readable(bob, public+"/sub/file"))
	require.ErrorIs(t, ada.Do(func() error { return os.Remove(public + "/sub/file") }), fs.ErrPermission)
}
