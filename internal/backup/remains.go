package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/clew/clew/eventlog"
)

// The layout of a commit, from docs/log-format.md.
const (
	commitMagic    = "\x89CLW"
	hashAt         = 4
	hashedFrom     = 36
	payloadAt      = 126
	maxCommitBytes = payloadAt + eventlog.MaxPayloadBytes

	// searchBytes is how much of a file is searched at a time.
	searchBytes = 8 << 20
)

// remains are the commits in the file of an embedded log that no longer opens, because it was cut short or
// its index is damaged. Each commit carries its slot and its hash, so a search needs no index.
//
// Slot n is at offset n-1. The last offset is always damaged, as nobody knows where the log ended.
type remains struct {
	file   *os.File
	places []place
	// maxSlot is the most commits that the file has room for. No chain leads to a later one.
	maxSlot eventlog.Slot
}

// place is where a commit lies in the file. Its size is 0 if it was not found.
type place struct {
	at, timeMs int64
	size       int
}

// OpenRemains searches such a file, for Salvage. It takes 24 bytes of memory for each commit.
func OpenRemains(ctx context.Context, path string) (eventlog.Store, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &remains{file: file}
	if err := r.search(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("searching %s for commits: %w", path, err), file.Close())
	}
	r.places = append(r.places, place{})
	return r, nil
}

func (r *remains) search(ctx context.Context) error {
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	r.maxSlot = eventlog.Slot(info.Size() / payloadAt)
	buffer := make([]byte, searchBytes+maxCommitBytes)
	for from := int64(0); ctx.Err() == nil; from += searchBytes {
		n, err := r.file.ReadAt(buffer, from)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		for at := 0; ; {
			next := bytes.Index(buffer[at:n], []byte(commitMagic))
			if at += next; next < 0 || at >= searchBytes {
				break
			}
			record := commitAt(buffer[at:min(n, at+maxCommitBytes)])
			if record != nil {
				if err := r.add(ctx, record, from+int64(at)); err != nil {
					return err
				}
			}
			at += max(len(record), 1)
		}
		if n <= searchBytes {
			return nil
		}
	}
	return ctx.Err()
}

// commitAt returns the commit with which some bytes begin, or nil. A commit does not state its length:
// it ends after the field of its payload at which its hash comes out right.
func commitAt(data []byte) []byte {
	if len(data) < payloadAt {
		return nil
	}
	hash := sha256.New()
	hash.Write(data[hashedFrom:payloadAt])
	for end := payloadAt; ; {
		if bytes.Equal(hash.Sum(nil), data[hashAt:hashedFrom]) {
			return data[:end]
		}
		_, _, size := protowire.ConsumeField(data[end:])
		if size < 0 {
			return nil
		}
		hash.Write(data[end : end+size])
		end += size
	}
}

func (r *remains) add(ctx context.Context, record []byte, at int64) error {
	commit, err := eventlog.ReadAt(ctx, lone{r, record}, 0)
	if err != nil {
		return err
	}
	if commit.Slot == 0 || commit.Slot > r.maxSlot {
		return nil
	}
	r.places = append(r.places, make([]place, max(0, int(commit.Slot)-len(r.places)))...)
	// A free page may hold a commit that a crash cut off. The one that took its slot is later.
	if known := &r.places[commit.Slot-1]; known.size == 0 || known.timeMs < commit.TimeMs {
		*known = place{at: at, timeMs: commit.TimeMs, size: len(record)}
	}
	return nil
}

// lone answers every read with a record that is already at hand.
type lone struct {
	eventlog.Store
	record []byte
}

func (l lone) Read(context.Context, eventlog.Offset, int) ([]eventlog.Record, error) {
	return []eventlog.Record{{Value: l.record}}, nil
}

func (r *remains) Read(ctx context.Context, from eventlog.Offset, _ int) ([]eventlog.Record, error) {
	switch end, err := r.End(ctx); {
	case err != nil || from == end:
		return nil, err
	case from < 0 || from > end:
		return nil, fmt.Errorf("offset %d is %w in %s", from, eventlog.ErrAhead, r)
	}
	found := r.places[from]
	if found.size == 0 {
		return nil, &eventlog.DamagedError{Log: r.String(), Offset: from, Reason: "a search of the file, whose index is damaged, finds no such commit"}
	}
	value := make([]byte, found.size)
	if _, err := r.file.ReadAt(value, found.at); err != nil {
		return nil, err
	}
	return []eventlog.Record{{Offset: from, Value: value, AsExpected: true}}, nil
}

func (r *remains) End(ctx context.Context) (eventlog.Offset, error) {
	return eventlog.Offset(len(r.places)), ctx.Err()
}

func (r *remains) Append(context.Context, eventlog.Offset, ...[]byte) (eventlog.Offset, error) {
	return 0, fmt.Errorf("%w: %s", eventlog.ErrReadOnly, r)
}

func (r *remains) Wait(context.Context, eventlog.Offset) error {
	return fmt.Errorf("%w: %s", eventlog.ErrReadOnly, r)
}

func (r *remains) Shared() bool   { return false }
func (r *remains) String() string { return r.file.Name() }
func (r *remains) Close() error   { return r.file.Close() }
