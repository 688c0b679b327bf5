// Package account names the user that a container runs as, and lends its rights to the node.
//
// On a node that runs containers as others, the folders on the way to a container's own belong to
// root and have PassMode, so no user can put a link where root will write. The node fills a folder
// first and gives it away last.
package account

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/clew/clew/nm/internal/kernel"
)

// PassMode lets anyone reach what is in a folder by name, and only its owner list or change it.
const PassMode fs.FileMode = 0o711

// Account is a user of this machine. Nil is the node manager's own user, and every method takes it.
type Account struct {
	Name     string
	UID, GID uint32
	Groups   []uint32
}

// ErrUnknown is for a name that the machine has no account of.
var ErrUnknown = errors.New("no such account")

// Lookup asks the machine's user database.
func Lookup(name string) (*Account, error) {
	found, err := user.Lookup(name)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown || err == nil && found.Username != name {
		return nil, ErrUnknown
	} else if err != nil {
		return nil, err
	}
	groups, err := found.GroupIds()
	if err != nil {
		return nil, fmt.Errorf("the groups of %s: %w", name, err)
	}
	var ids []uint32
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("the ids of %s: %w", name, err)
		}
		ids = append(ids, uint32(id))
	}
	return &Account{Name: name, UID: ids[0], GID: ids[1], Groups: ids[2:]}, nil
}

// Credential is what a process of the account is started with.
func (a *Account) Credential() *syscall.Credential {
	if a == nil {
		return nil
	}
	return &syscall.Credential{Uid: a.UID, Gid: a.GID, Groups: a.Groups}
}

// Do runs work with the account's rights to files and none of root's. Goroutines that work
// starts do not have them. A file opened in it stays usable afterwards.
func (a *Account) Do(work func() error) error {
	if a == nil {
		return work()
	}
	return kernel.WithFileRights(a.UID, a.GID, a.Groups, work)
}

// Give makes the account the owner of path and all below it, and follows no link. Until then
// nobody else may be able to change that tree.
func (a *Account) Give(path string) error {
	if a == nil {
		return nil
	}
	var paths []string
	err := filepath.WalkDir(path, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	})
	for _, path := range slices.Backward(paths) { // A folder after what it holds.
		if err == nil {
			err = os.Lchown(path, int(a.UID), int(a.GID))
		}
	}
	return err
}
