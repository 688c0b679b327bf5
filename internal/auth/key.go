// Package auth holds the cluster key and what is made with it: signed tokens, the keys of nodes,
// and the seal on secrets in the log. A node's key verifies that node's tokens and opens nothing else.
package auth

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const keyBytes = 32

// Key is the cluster key, or a node's.
type Key []byte

// NewKey returns a random key.
func NewKey() Key {
	key := make(Key, keyBytes)
	_, _ = rand.Read(key) // It never fails.
	return key
}

// ReadKey reads a file of 64 hexadecimal digits.
func ReadKey(path string) (Key, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster key: %w", err)
	}
	key, err := hex.DecodeString(string(trimSaved(content)))
	if err != nil || len(key) != keyBytes {
		return nil, fmt.Errorf("%s is not a cluster key, which is %d hexadecimal digits; restore the file from a backup", path, 2*keyBytes)
	}
	return key, nil
}

// ReadOrCreateKey reads a key file, and writes a new key there if there is none.
func ReadOrCreateKey(path string) (Key, error) {
	key, err := ReadKey(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key = NewKey()
	return key, WriteSecret(path, hex.EncodeToString(key))
}

// WriteSecret replaces a file with one line that only its owner can read, durably and at once.
func WriteSecret(path, line string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".secret-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.WriteString(line + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// trimSaved drops what an editor adds around one line.
func trimSaved(content []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\uFEFF")))
}

// ID names the key in the log without giving it away.
func (k Key) ID() string { return hex.EncodeToString(k.derive("id")[:8]) }

// ForNode returns the key of one node.
func (k Key) ForNode(nodeID string) Key { return k.derive("node " + nodeID) }

// String keeps a key out of logs.
func (k Key) String() string { return "key " + k.ID() }

func (k Key) derive(purpose string) Key {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}
