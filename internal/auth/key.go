// Package auth holds the cluster's keys and what is made with them: signed tokens, the keys of nodes,
// and the seal on secrets in the log. A node's key verifies that node's tokens and opens nothing else.
package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/clew/clew/internal/durable"
)

const (
	keyBytes      = 32
	byteOrderMark = "\uFEFF"
)

// Key is the cluster key, or a node's.
type Key []byte

// NewKey returns a random key.
func NewKey() Key {
	key := make(Key, keyBytes)
	_, _ = rand.Read(key) // It never fails.
	return key
}

// WriteSecret replaces a file with text that only its owner can read, durably and at once.
func WriteSecret(path, line string) error { return WriteSecretBytes(path, []byte(line+"\n")) }

// WriteSecretBytes is WriteSecret for what is not a line.
func WriteSecretBytes(path string, content []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".secret-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(content)
	keepOwner(file, path)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return durable.SyncFolder(filepath.Dir(path))
}

// keepOwner stops a file that root replaces from becoming unreadable to the manager.
func keepOwner(file *os.File, replaced string) {
	if info, err := os.Stat(replaced); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			_ = file.Chown(int(stat.Uid), int(stat.Gid)) // Only root may, and only root needs to.
		}
	}
}

// ID names the key in the log without giving it away.
func (k Key) ID() string { return hex.EncodeToString(k.derive("id")[:8]) }

// ForNode returns the key of one node.
func (k Key) ForNode(nodeID string) Key { return k.derive("node " + nodeID) }

// ForMaster returns the key with which one attempt's master checks its callers.
func (k Key) ForMaster(attemptID string) Key { return k.derive("master " + attemptID) }

// String keeps a key out of logs.
func (k Key) String() string { return "key " + k.ID() }

func (k Key) derive(purpose string) Key { return k.mac([]byte(purpose)) }

func (k Key) mac(message []byte) []byte {
	mac := hmac.New(sha256.New, k)
	mac.Write(message)
	return mac.Sum(nil)
}
