package nm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/clew/clew/nm/internal/account"
)

// accountMemory spares a directory service a query for each container.
const accountMemory = 10 * time.Second

// Users say whom containers run as. With the zero value it is the node manager's own user. Any
// other user takes a node manager that is root.
type Users struct {
	// RunAs names one account for all containers. The other fields then do not apply.
	RunAs string
	// AsSubmitter runs each container as the account with its submitter's name, and fails one that has none.
	AsSubmitter bool
	// Accounts with the id 0, or one below MinUID, are refused unless they are Allowed. Banned ones always are.
	MinUID          uint32
	Allowed, Banned []string
}

// accounts finds whom a container runs as.
type accounts struct {
	Users
	shared *account.Account // That of RunAs.

	mu      sync.Mutex
	found   map[string]*account.Account
	foundAt time.Time
}

// openAccounts also lets the accounts pass through the data folder.
func (n *Node) openAccounts() (err error) {
	users, dir := n.options.Users, n.options.DataDir
	n.accounts.Users = users
	if users.RunAs != "" {
		if n.accounts.shared, err = account.Lookup(users.RunAs); err != nil {
			return fmt.Errorf("cannot run containers as %.100q: %w; correct --run-as", users.RunAs, err)
		}
		n.accounts.shared, n.accounts.AsSubmitter = unlessOwn(n.accounts.shared), false
	}
	if !n.accounts.others() {
		return nil
	}
	if os.Geteuid() != 0 {
		return errors.New("only root can run containers as another user; start the node as root, or leave out --run-as")
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	} else if info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode()&0o022 != 0 {
		return fmt.Errorf("a user who can write in %s could act as root; give it to root with mode 711, or choose another folder with --data", dir)
	}
	return os.Chmod(dir, info.Mode()|account.PassMode)
}

// others reports whether containers may run as a user other than the node manager's.
func (a *accounts) others() bool { return a.shared != nil || a.AsSubmitter }

// logAccountRisks warns of what on this machine stands against running containers as others.
func (n *Node) logAccountRisks() {
	if !n.accounts.others() {
		return
	}
	for _, path := range []string{n.options.DataDir, n.options.Executable} {
		if closed := closedFolder(path); closed != "" {
			n.options.Logger.Warn("other users' containers cannot start until they may pass through a folder", "folder", closed, "holding", path)
		}
	}
	if setting, _ := os.ReadFile("/proc/sys/fs/protected_hardlinks"); strings.TrimSpace(string(setting)) == "0" {
		n.options.Logger.Warn("a container can read others' files by linking them among its logs; set the sysctl fs.protected_hardlinks to 1")
	}
}

func unlessOwn(a *account.Account) *account.Account {
	if int(a.UID) == os.Geteuid() {
		return nil
	}
	return a
}

// of returns the account for a submitter's containers, which is nil for the node manager's own.
func (a *accounts) of(submitter string) (*account.Account, error) {
	if !a.AsSubmitter {
		return a.shared, nil
	}
	found, err := a.lookUp(submitter)
	switch {
	case errors.Is(err, account.ErrUnknown):
		return nil, fmt.Errorf("the node runs containers as their submitters, and has no account %.100q; add one there, or start the node with --run-as", submitter)
	case err != nil:
		return nil, fmt.Errorf("the node cannot look up the account %.100q: %w", submitter, err)
	case slices.Contains(a.Banned, submitter):
		return nil, fmt.Errorf("the node runs no container as %s, who is in its banned.users; submit as another user", submitter)
	case slices.Contains(a.Allowed, submitter):
	case found.UID == 0:
		return nil, errors.New("the node runs no container as root; submit as another user, or start the node with --allow-root or --run-as")
	case found.UID < a.MinUID:
		return nil, fmt.Errorf("the node runs no container as %s, whose id %d is below its min.user.id of %d; submit as another user, or add this one to allowed.system.users",
			submitter, found.UID, a.MinUID)
	}
	return unlessOwn(found), nil
}

func (a *accounts) lookUp(name string) (found *account.Account, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.foundAt) > accountMemory {
		a.found, a.foundAt = map[string]*account.Account{}, time.Now()
	}
	if found = a.found[name]; found == nil {
		found, err = account.Lookup(name)
		a.found[name] = found
	}
	return found, err
}

// closedFolder returns the outermost folder above path that other users may not pass through, or "".
func closedFolder(path string) (closed string) {
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
			closed = dir
		}
	}
	return closed
}

// checkReach fails if the rights in force do not lead to a path of the node's.
func checkReach(a *account.Account, path, remedy string) error {
	if a == nil {
		return nil
	}
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return fmt.Errorf("%s may not pass through %s on the node; chmod o+x that folder, or %s", a.Name, closedFolder(path), remedy)
}
