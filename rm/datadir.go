package rm

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
)

// dataDir is a manager's folder.
type dataDir string

func (d dataDir) path(name string) string { return filepath.Join(string(d), name) }

// lock creates the folder, and holds it until the file is closed or the process ends.
func (d dataDir) lock() (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("cannot use the data folder (%w); name another with --data", err)
	}
	file, err := os.OpenFile(d.path("manager.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot use the data folder (%w); name another with --data", err)
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("the data folder %s is in use by another manager; stop that one, or name another folder with --data", d)
		}
		return nil, fmt.Errorf("locking %s: %w", d, err)
	}
	return file, nil
}

// managerID names the folder in the log, so that a leader that restarts knows itself.
func (d dataDir) managerID() (string, error) {
	path := d.path("manager.id")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id := rand.Text()
		return id, auth.WriteSecret(path, id)
	}
	return strings.ToValidUTF8(strings.TrimSpace(string(content)), "?"), err
}

// key returns the cluster key. Only a new log gets a new one, as a wrong key would open no secret.
func (d dataDir) key(keyFile, loggedID string) (auth.Key, error) {
	path := cmp.Or(keyFile, d.path("cluster.key"))
	if loggedID == "" {
		return auth.ReadOrCreateKey(path)
	}
	key, err := auth.ReadKey(path)
	if err == nil && key.ID() != loggedID {
		err = fmt.Errorf("%s holds %s", path, key)
	}
	if err != nil {
		return nil, fmt.Errorf("the log is sealed with key %s (%w); copy cluster.key from the cluster's first manager, or name it with --key-file", loggedID, err)
	}
	return key, nil
}

// adminToken returns the folder's admin.token, and writes one if it has none that the key accepts.
func (d dataDir) adminToken(key auth.Key) (string, error) {
	path := d.path("admin.token")
	if token, err := auth.ReadToken(path); err == nil {
		if _, err := key.Verify(token, time.Now()); err == nil {
			return token, nil
		}
	}
	token := key.Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_USER, Subject: owner(), Admin: true})
	return token, auth.WriteSecret(path, token)
}

// owner is the user who runs the manager.
func owner() string {
	if account, err := user.Current(); err == nil && account.Username != "" {
		return strings.ToValidUTF8(account.Username, "?")
	}
	return "admin"
}
