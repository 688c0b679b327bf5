package auth

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// MaxKeys is a rotation a week for twenty years. Keys are never dropped, as each opens a part of the log.
const MaxKeys = 1024

// maxFileBytes bounds a file of keys, or of a token.
const maxFileBytes = 256 << 10

// Keys are cluster keys, oldest first.
type Keys []Key

// ReadKeys reads a file with 64 hexadecimal digits on each line. It returns at least one key.
func ReadKeys(path string) (Keys, error) {
	content, err := readSmall(path)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster key: %w", err)
	}
	keys, ok := parseKeys(content)
	if !ok {
		return nil, fmt.Errorf("%s is not a cluster key, which is %d hexadecimal digits, or up to %d keys on a line each; restore the file from a backup",
			path, 2*keyBytes, MaxKeys)
	}
	return keys, nil
}

func parseKeys(content []byte) (keys Keys, ok bool) {
	for line := range bytes.FieldsSeq(bytes.ReplaceAll(content, []byte(byteOrderMark), nil)) { // Files that were joined have several.
		key, err := hex.DecodeString(string(line))
		if err != nil || len(key) != keyBytes || len(keys) == MaxKeys {
			return nil, false
		}
		keys = keys.With(Keys{key})
	}
	return keys, len(keys) > 0
}

func readSmall(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is over %d KiB, so it holds no key or token; name another file", path, maxFileBytes>>10)
	}
	return content, err
}

// ReadKey returns the newest key of a file.
func ReadKey(path string) (Key, error) {
	keys, err := ReadKeys(path)
	if err != nil {
		return nil, err
	}
	return keys.Newest(), nil
}

// ReadOrCreateKey is ReadKey, and writes a new key if there is no file.
func ReadOrCreateKey(path string) (Key, error) {
	key, err := ReadKey(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key = NewKey()
	return key, Keys{key}.Write(path)
}

// Write replaces a key file.
func (k Keys) Write(path string) error {
	if len(k) > MaxKeys {
		return fmt.Errorf("%s would have more than %d keys, which is the limit; start a new cluster", path, MaxKeys)
	}
	lines := make([]string, len(k))
	for i, key := range k {
		lines[i] = hex.EncodeToString(key)
	}
	if real, err := filepath.EvalSymlinks(path); err == nil { // Managers may share the file through links.
		path = real
	}
	return WriteSecret(path, strings.Join(lines, "\n"))
}

// Newest returns the last key.
func (k Keys) Newest() Key { return k[len(k)-1] }

// Find returns the key with an id, or nil.
func (k Keys) Find(id string) Key {
	if at := slices.IndexFunc(k, func(key Key) bool { return key.ID() == id }); at >= 0 {
		return k[at]
	}
	return nil
}

// With appends the keys that k lacks.
func (k Keys) With(more Keys) Keys {
	for _, key := range more {
		if !slices.ContainsFunc(k, func(have Key) bool { return bytes.Equal(have, key) }) {
			k = append(slices.Clip(k), key)
		}
	}
	return k
}

// ForNode returns one node's key under each.
func (k Keys) ForNode(nodeID string) Keys {
	derived := make(Keys, len(k))
	for i, key := range k {
		derived[i] = key.ForNode(nodeID)
	}
	return derived
}

// Keyring holds every key that a manager has found in its key file. It is safe for concurrent use.
type Keyring struct {
	path    string
	reading sync.Mutex
	byID    atomic.Pointer[map[string]Key]
}

// NewKeyring returns a ring of keys, to which Reload adds those of a file.
func NewKeyring(path string, keys ...Key) *Keyring {
	r := &Keyring{path: path}
	r.byID.Store(&map[string]Key{})
	r.add(keys)
	return r
}

func (r *Keyring) add(keys Keys) {
	byID := maps.Clone(*r.byID.Load())
	for _, key := range keys {
		byID[key.ID()] = key
	}
	r.byID.Store(&byID)
}

// Reload reads the file again, and returns what it holds. The ring forgets no key.
func (r *Keyring) Reload() (Keys, error) {
	r.reading.Lock()
	defer r.reading.Unlock()
	keys, err := ReadKeys(r.path)
	r.add(keys)
	return keys, err
}

// Find returns the key with an id, or nil. It does no I/O.
func (r *Keyring) Find(id string) Key { return (*r.byID.Load())[id] }

// Require returns a key that the log names. It reads the file again for one that the ring lacks.
func (r *Keyring) Require(id string) (Key, error) {
	if key := r.Find(id); key != nil {
		return key, nil
	}
	keys, err := r.Reload()
	if key := keys.Find(id); key != nil {
		return key, nil
	} else if err == nil {
		err = fmt.Errorf("%s ends with %s, and lacks that one", r.path, keys.Newest())
	}
	return nil, &MissingKeyError{ID: id, Err: err}
}

// MissingKeyError means that a manager lacks a key that its log names, and so must stop.
type MissingKeyError struct {
	ID  string
	Err error
}

func (e *MissingKeyError) Error() string {
	return fmt.Sprintf("the log is sealed with key %s (%v); copy cluster.key from the manager that leads or led last, or name it with --key-file", e.ID, e.Err)
}
