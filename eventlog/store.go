package eventlog

import "context"

// Record is what a Store holds at one offset: a commit, or something to skip.
type Record struct {
	Offset Offset
	Value  []byte
	// AsExpected says that the record landed at the offset that Append was told to expect. Its writer had then read
	// everything before it, so it is known to have won without reading any other record. A Store that never sets
	// it is correct, but slow to search.
	AsExpected bool
}

// Store is a durable sequence of records. It knows nothing of commits: use it through a [Reader] or a [Writer].
// Any number of goroutines may call it at once.
type Store interface {
	// Append adds the values at the end, all or none, and returns the offset of the first once they are durable.
	// They are added wherever the end is; expect only decides [Record.AsExpected].
	// After an error they may have been added, and may still be later, even more than once.
	Append(ctx context.Context, expect Offset, values ...[]byte) (Offset, error)
	// Read returns the records from an offset on, about maxBytes of them but at least one, for the caller to keep.
	// It returns none at the end, and [ErrAhead] past it.
	Read(ctx context.Context, from Offset, maxBytes int) ([]Record, error)
	// Wait blocks until Read has something to say about that offset.
	Wait(ctx context.Context, from Offset) error
	// End is the offset after the last record.
	End(ctx context.Context) (Offset, error)
	// Shared reports whether other processes can append too.
	Shared() bool
	// String names the log in messages.
	String() string
	// Close makes calls that wait, and all later ones, return [ErrClosed].
	Close() error
}
