package eventlog

import (
	"errors"
	"fmt"
	"strings"
)

// Errors to test for with [errors.Is]. What is returned wraps them, and adds the details and the remedy.
var (
	// ErrDeposed means that this Writer may not go on. Drop whatever was not committed, and follow the log.
	ErrDeposed = errors.New("deposed")

	// ErrOtherCluster, ErrAhead and ErrDiverged are the ways in which a position is not in a log.
	ErrOtherCluster = errors.New("the log belongs to another cluster")
	ErrAhead        = errors.New("past the end of the log")
	ErrDiverged     = errors.New("the log holds another history")

	ErrInUse    = errors.New("the log is in use")
	ErrNoLog    = errors.New("there is no log")
	ErrReadOnly = errors.New("the log is open for reading only")
	ErrClosed   = errors.New("the log is closed")
	ErrTooLarge = errors.New("the payload is too large for one commit")
)

// DamagedError means that the history cannot be read past some point.
type DamagedError struct {
	Log    string
	Slot   Slot // The first slot that cannot be read, or 0 when the damage was not met by reading in order.
	Offset Offset
	Reason string
}

func (e *DamagedError) Error() string {
	place := fmt.Sprintf("offset %d", e.Offset)
	if e.Slot != 0 {
		place = fmt.Sprintf("slot %d (%s)", e.Slot, place)
	}
	return fmt.Sprintf("%s is damaged at %s: %s; restore it from a backup, or copy the commits before the damage to a new log",
		e.Log, place, e.Reason)
}

// NewerFormatError means that the next commit is sound, but was written by a later release.
type NewerFormatError struct {
	Log     string
	Slot    Slot
	Offset  Offset
	Version uint16
}

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("slot %d (offset %d) of %s has format version %d, and this build reads up to %d; upgrade clew",
		e.Slot, e.Offset, e.Log, e.Version, formatVersion)
}

// UnreachableError means that Kafka did not serve a request. The same call may succeed later.
type UnreachableError struct {
	Log string
	Err error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("cannot reach %s: %v; check that the brokers run, that this host can connect to the addresses that they advertise, "+
		"and whether they need TLS or a login",
		e.Log, e.Err)
}

func (e *UnreachableError) Unwrap() error { return e.Err }

// UnsafeTopicError refuses a topic whose settings would lose or reorder history.
type UnsafeTopicError struct {
	Log      string
	Problems []string // Each names a setting, its value and the value that is needed.
}

func (e *UnsafeTopicError) Error() string {
	return fmt.Sprintf("%s is not safe for the log: %s; change the topic, or name one that does not exist and clew will create it",
		e.Log, strings.Join(e.Problems, "; "))
}

// Retryable reports whether the call that returned err may succeed if it is simply made again,
// as after a broker's outage or a full disk.
func Retryable(err error) bool {
	for _, final := range []error{nil, ErrDeposed, ErrOtherCluster, ErrAhead, ErrDiverged, ErrNoLog, ErrReadOnly, ErrClosed, ErrTooLarge} {
		if errors.Is(err, final) {
			return false
		}
	}
	return !is[*DamagedError](err) && !is[*NewerFormatError](err) && !is[*UnsafeTopicError](err)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
