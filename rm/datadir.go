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

// guard returns the judge of tokens, once the key file has every key that the log names. Only a new log
// gets a new key, as a wrong one would open no secret. From then on it keeps admin.token good.
func (d dataDir) guard(options Options, logged *api.Cluster) (*auth.Guard, error) {
	path, firstID := cmp.Or(options.KeyFile, d.path("cluster.key")), logged.GetKeyId()
	if firstID == "" {
		key, err := auth.ReadOrCreateKey(path)
		if err != nil {
			return nil, err
		}
		firstID = key.ID()
	}
	ring := auth.NewKeyring(path)
	first, err := ring.Require(firstID)
	if err != nil {
		return nil, err
	}
	guard := auth.NewGuard(ring, first)
	if err := guard.Update(logged.GetAccess()); err != nil {
		return nil, err
	}
	guard.OnChange = func() {
		if _, err := d.adminToken(guard); err != nil {
			options.Logger.Error("cannot renew admin.token; get a token from `clew token --admin`", "error", err)
		}
	}
	return guard, nil
}

// adminToken returns the folder's admin.token, and writes one unless it is good and from the current key.
func (d dataDir) adminToken(guard *auth.Guard) (string, error) {
	path := d.path("admin.token")
	if token, err := auth.ReadToken(path); err == nil {
		if bearer, err := guard.Verify(token, time.Now()); err == nil && bearer.KeyID == guard.Current().ID() {
			return token, nil
		}
	}
	token := guard.Issue(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_USER, Subject: owner(), Admin: true})
	return token, auth.WriteSecret(path, token)
}

// owner is the user who runs the manager.
func owner() string {
	if account, err := user.Current(); err == nil && account.Username != "" {
		return strings.ToValidUTF8(account.Username, "?")
	}
	return "admin"
}
