package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/auth"
)

// Two small files say what a folder is, and keep a manager from starting a second history there.
const (
	backupName  = "backup.json"
	movedName   = "log-moved.json"
	noteVersion = 1
)

// backupNote has no hash until the first backup is whole.
type backupNote struct {
	Version int           `json:"version"`
	KeyID   string        `json:"keyId"`
	Slot    eventlog.Slot `json:"slot,omitempty"`
	Hash    string        `json:"hash,omitempty"`
	Time    string        `json:"time,omitempty"`
	// RotatedKeyIDs are the keys after the first, through Slot.
	RotatedKeyIDs []string `json:"rotatedKeyIds,omitempty"`
}

// movedNote says that a data folder's log is in Kafka, or on its way there.
type movedNote struct {
	Version  int      `json:"version"`
	Brokers  []string `json:"brokers"`
	Topic    string   `json:"topic"`
	Finished bool     `json:"finished"`
}

func (n *movedNote) flags() string {
	return fmt.Sprintf("--kafka %s --topic %s", strings.Join(n.Brokers, ","), n.Topic)
}

// readNote returns nil if there is none.
func readNote[N backupNote | movedNote](dir, name string) (*N, error) {
	path := filepath.Join(dir, name)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var note N
	var format struct{ Version int }
	if json.Unmarshal(content, &format) == nil && format.Version > noteVersion {
		return nil, fmt.Errorf("%s has version %d, and this build reads up to %d; upgrade clew", path, format.Version, noteVersion)
	}
	if err := json.Unmarshal(content, &note); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return &note, nil
}

func writeNote[N backupNote | movedNote](dir, name string, note N) error {
	content, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return auth.WriteSecret(filepath.Join(dir, name), string(content))
}

// CheckStart says why a manager must not use a data folder with a topic or, given "", with its embedded log.
func CheckStart(dir, topic string) error {
	if note, err := readNote[backupNote](dir, backupName); err != nil {
		return err
	} else if note != nil {
		return fmt.Errorf("%s is a backup, which a manager would change; run `clew restore %s --data DIR`, and start on DIR", dir, dir)
	}
	note, err := readNote[movedNote](dir, movedName)
	switch {
	case note == nil:
		return err
	case !note.Finished:
		return fmt.Errorf("the log of %s was being copied to Kafka (%s), and the copy did not finish; run that command again, "+
			"or give it up by removing the topic and %s", dir, note.flags(), filepath.Join(dir, movedName))
	case topic != note.Topic:
		return note.movedError(dir)
	}
	return nil
}

// CheckEmbedded says why a data folder's embedded log is not the cluster's history.
func CheckEmbedded(dir string) error {
	note, err := readNote[movedNote](dir, movedName)
	if note == nil || !note.Finished {
		return err
	}
	return note.movedError(dir)
}

func (n *movedNote) movedError(dir string) error {
	return fmt.Errorf("the log of %s has moved to Kafka; give %s. To use another log, without what was written there, remove %s",
		dir, n.flags(), filepath.Join(dir, movedName))
}
