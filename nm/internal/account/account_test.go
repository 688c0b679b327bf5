package account

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// nobody also returns a folder that it can pass through.
func nobody(t *testing.T) (*Account, string) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act for another user")
	}
	a, err := Lookup("nobody")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.Chmod(filepath.Dir(dir), PassMode))
	require.NoError(t, os.Chmod(dir, PassMode))
	return a, dir
}

func owner(t *testing.T, path string) uint32 {
	info, err := os.Lstat(path)
	require.NoError(t, err)
	return info.Sys().(*syscall.Stat_t).Uid
}

func TestLookup(t *testing.T) {
	root, err := Lookup("root")
	require.NoError(t, err)
	require.Zero(t, root.UID)
	for _, name := range []string{"", "no-such-user", "0", "root\x00x", "root "} {
		_, err = Lookup(name)
		require.ErrorIs(t, err, ErrUnknown, "%q", name)
	}
}

func TestDoHasOnlyTheAccountsRightsAndOnlyForItsWork(t *testing.T) {
	a, dir := nobody(t)
	path := filepath.Join(dir, "private")
	require.NoError(t, os.WriteFile(path, nil, 0o640))
	read := func() error {
		_, err := os.ReadFile(path)
		return err
	}
	for range 100 {
		require.ErrorIs(t, a.Do(read), fs.ErrPermission)
		require.NoError(t, read())
	}
	a.Groups = append(a.Groups, 0)
	require.NoError(t, a.Do(read))
	require.NoError(t, (*Account)(nil).Do(read))
}

func TestGiveFollowsNoLink(t *testing.T) {
	a, dir := nobody(t)
	tree, outside := filepath.Join(dir, "tree"), filepath.Join(dir, "outside")
	require.NoError(t, os.MkdirAll(filepath.Join(tree, "sub"), 0o700))
	require.NoError(t, os.WriteFile(outside, nil, 0o600))
	require.NoError(t, os.Symlink(outside, filepath.Join(tree, "sub", "link")))
	require.NoError(t, a.Give(tree))
	require.Equal(t, a.UID, owner(t, tree))
	require.Equal(t, a.UID, owner(t, filepath.Join(tree, "sub", "link")))
	require.Zero(t, owner(t, outside))
}
