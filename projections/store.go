package projections

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/klauspost/compress/s2"
)

// rowKind is the first byte of a key. Two numbers follow it.
//
// Badger answers for a damaged block as if its rows had never been written. So nothing here is found
// by iterating: the cursor says which rows must exist and what each must hold, and an absence is damage.
type rowKind byte

const (
	cursorRow     rowKind = '!'
	appRow        rowKind = 'a' // By sequence number: a closed application, or an id that expired.
	containerPage rowKind = 'c' // By sequence number and page: containers that have ended.
	indexPage     rowKind = 'i' // By page: what lists filter closed applications by.
	keptPage      rowKind = 'k' // By page: how many containers' logs are in the store. The one kind that may be absent.
	livePart      rowKind = 'l' // By number: a piece of the live state and its changes.
	markPage      rowKind = 'm' // By sequence number and page: the commits that hold an application's events.
	stripPart     rowKind = 's' // By strip and number: a piece of a tape.
	textPage      rowKind = 't' // By page: what searches look in.
	ledgerRow     rowKind = 'u' // By level and number: usage.
	appBillsRow   rowKind = 'v' // By level and number: a summary's usage by application.
)

type key struct {
	kind         rowKind
	major, minor int64
}

func (k key) String() string { return fmt.Sprintf("row %c/%d/%d", k.kind, k.major, k.minor) }

func (k key) bytes() []byte {
	b := append(make([]byte, 0, 13), byte(k.kind))
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(b, uint32(k.major)), uint64(k.minor))
}

// The first byte of a value says how the rest is kept. Rows are compressed here, once, and not by
// Badger, which would do it again at each compaction and need a cache.
const (
	plain      = 'p'
	compressed = 's'
)

var (
	errStoreClosed = errors.New("the store is closed")
	errMissing     = errors.New("is missing")
)

// store is Badger, with its silences and panics turned into errors.
type store struct {
	dir    string
	logger *slog.Logger

	use        sync.RWMutex // Read-held by each query, since Badger unmaps its files when it closes.
	db         *badger.DB   // Nil once closed.
	compacting bool

	pageTimes sync.Map // Of pageTimes, by index page, for the full ones that a list has read.
}

// guard turns a panic, or a fault in a mapped file, into an error.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a file cannot be read (%.120s)", strings.Join(strings.Fields(fmt.Sprint(cause)), " "))
		}
	}()
	return use()
}

// get returns a row for the caller to keep.
func (s *store) get(k key) (value []byte, err error) {
	err = s.view(k, func(row []byte) error {
		value = append([]byte(nil), row...)
		return nil
	})
	return value, err
}

// view lends a row to a function, which must not call the store.
func (s *store) view(k key, look func([]byte) error) error {
	s.use.RLock()
	defer s.use.RUnlock()
	if s.db == nil {
		return errStoreClosed
	}
	err := guard(func() error {
		return s.db.View(func(txn *badger.Txn) error {
			item, err := txn.Get(k.bytes())
			if err != nil {
				return err
			}
			return item.Value(func(value []byte) (err error) {
				switch {
				case len(value) > 0 && value[0] == plain:
					value = value[1:]
				case len(value) > 0 && value[0] == compressed:
					value, err = s2.Decode(nil, value[1:])
				default:
					err = errMalformed
				}
				if err != nil {
					return err
				}
				return look(value)
			})
		})
	})
	if errors.Is(err, badger.ErrKeyNotFound) {
		return fmt.Errorf("%s %w", k, errMissing)
	} else if err != nil {
		return fmt.Errorf("%s: %w", k, err)
	}
	return nil
}

// row is something to write. One without a value is deleted.
type row struct {
	key   key
	value []byte
}

func plainRow(k key, value []byte) row { return row{k, append([]byte{plain}, value...)} }

func compressedRow(k key, value []byte) row {
	room := compressionRoom.Get().(*[]byte)
	defer compressionRoom.Put(room)
	*room = s2.Encode((*room)[:cap(*room)], value)
	return row{k, slices.Concat([]byte{compressed}, *room)}
}

// compressionRoom spares each row a buffer for the worst case, which is five times its size.
var compressionRoom = sync.Pool{New: func() any { return new([]byte) }}

// write stores rows in order, in one transaction if they fit. Only the follower calls it.
func (s *store) write(rows []row) error {
	size := 0
	for _, row := range rows {
		size += rowOverheadBytes + len(row.value)
	}
	if err := s.prepare(size); err != nil {
		return err
	}
	return guard(func() error {
		for len(rows) > 0 {
			err := s.db.Update(func(txn *badger.Txn) error {
				for taken := 0; len(rows) > 0; taken, rows = taken+1, rows[1:] {
					var err error
					if next := rows[0]; next.value == nil {
						err = txn.Delete(next.key.bytes())
					} else {
						err = txn.Set(next.key.bytes(), next.value)
					}
					if errors.Is(err, badger.ErrTxnTooBig) && taken > 0 {
						return nil
					} else if err != nil {
						return fmt.Errorf("%s: %.200v", rows[0].key, err) //nolint:errorlint // It is cut, as Badger quotes the value.
					}
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		// Only rows of unusual size are in the value log, so there is seldom anything to collect.
		if err := s.db.RunValueLogGC(0.5); !errors.Is(err, badger.ErrNoRewrite) {
			return err
		}
		return nil
	})
}
