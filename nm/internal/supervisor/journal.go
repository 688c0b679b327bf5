package supervisor

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"time"

	"github.com/clew/clew/nm/internal/cgroup"
)

// journalSlack is how many superseded records the journal may hold before it is rewritten.
const journalSlack = 4096

// record is the journal's view of a container. The last one for an id holds.
type record struct {
	Status
	StartTicks  uint64 // With Pid, names one process of this boot.
	Mark        string // The value of MarkVariable in its environment.
	Dir, LogDir string
	LogCapBytes int64
	Limits      Limits
	Group       cgroup.Group
	Exceeded    bool // It has passed its limit on memory.
	Stopped     bool
	Grace       time.Duration
	Forgotten   bool
}

type journal struct {
	path    string
	file    *os.File
	encoder *gob.Encoder // Nil when the file must be rewritten.
	written int
}

// read returns the containers not yet forgotten. It stops at a torn record.
func (j *journal) read() (map[string]record, error) {
	f, err := os.Open(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	decoder := gob.NewDecoder(bufio.NewReader(f))
	var version int
	if decoder.Decode(&version) == nil && version != formatVersion {
		return nil, fmt.Errorf("%s has version %d, %w", j.path, version, errVersion)
	}
	records := map[string]record{}
	for {
		var r record
		if decoder.Decode(&r) != nil {
			return records, nil
		}
		records[r.ID] = r
		if r.Forgotten {
			delete(records, r.ID)
		}
	}
}

// save records r, which all already reflects. A full disk must not end the
// supervisor: its memory stays right, and the next save tries again.
func (j *journal) save(r *record, all map[string]*container) {
	var err error
	if j.encoder == nil || j.written > journalSlack+2*len(all) {
		err = j.rewrite(all)
	} else {
		j.written++
		err = j.encoder.Encode(r)
	}
	if err != nil {
		j.encoder = nil
		log.Printf("write %s: %v", j.path, err)
	}
}

func (j *journal) rewrite(all map[string]*container) error {
	f, err := os.OpenFile(j.path+".new", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	encoder := gob.NewEncoder(f)
	err = encoder.Encode(formatVersion)
	for _, c := range all {
		if err == nil {
			err = encoder.Encode(&c.record)
		}
	}
	if err == nil {
		err = os.Rename(f.Name(), j.path)
	}
	if err != nil {
		_ = f.Close()
		return err
	}
	if j.file != nil {
		_ = j.file.Close()
	}
	j.file, j.encoder, j.written = f, encoder, len(all)
	return nil
}
