package cluster

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
)

// AppID names an application, in Hadoop's form: application_1410901177871_0001.
type AppID struct {
	Cluster  int64 // The cluster's timestamp.
	Sequence int32
}

// AttemptID names one attempt of an application: appattempt_1410901177871_0001_000001.
type AttemptID struct {
	App    AppID
	Number int32
}

// ContainerID names a container: container_e17_1410901177871_0001_01_000005. Epoch 0 is not written.
type ContainerID struct {
	Attempt  AttemptID
	Epoch    uint32
	Sequence int64
}

// NodeID is the host and port at which masters reach a node.
type NodeID string

// Host returns the id without its port, as asks and blacklists name it.
func (id NodeID) Host() string {
	if colon := strings.LastIndexByte(string(id), ':'); colon >= 0 {
		return string(id[:colon])
	}
	return string(id)
}

func (id AppID) String() string {
	return string(id.appendTo(append(make([]byte, 0, 64), "application"...)))
}

func (id AttemptID) String() string {
	text := id.App.appendTo(append(make([]byte, 0, 64), "appattempt"...))
	return string(appendPadded(append(text, '_'), int64(id.Number), 6))
}

func (id ContainerID) String() string {
	text := append(make([]byte, 0, 64), "container"...)
	if id.Epoch > 0 {
		text = appendPadded(append(text, "_e"...), int64(id.Epoch), 2)
	}
	text = appendPadded(append(id.Attempt.App.appendTo(text), '_'), int64(id.Attempt.Number), 2)
	return string(appendPadded(append(text, '_'), id.Sequence, 6))
}

func (id AppID) appendTo(text []byte) []byte {
	text = strconv.AppendInt(append(text, '_'), id.Cluster, 10)
	return appendPadded(append(text, '_'), int64(id.Sequence), 4)
}

func appendPadded(text []byte, number int64, width int) []byte {
	for rest := number; width > 1; width-- {
		if rest /= 10; rest == 0 {
			text = append(text, '0')
		}
	}
	return strconv.AppendInt(text, number, 10)
}

// Compare orders ids by their numbers, which their text does not do.
func (id AppID) Compare(other AppID) int {
	return cmp.Or(cmp.Compare(id.Cluster, other.Cluster), cmp.Compare(id.Sequence, other.Sequence))
}

// Compare orders containers by application, then in the order of their grants.
func (id ContainerID) Compare(other ContainerID) int {
	return cmp.Or(id.Attempt.App.Compare(other.Attempt.App),
		cmp.Compare(id.Attempt.Number, other.Attempt.Number), cmp.Compare(id.Sequence, other.Sequence))
}

// ParseAppID reads an application's id.
func ParseAppID(text string) (AppID, error) {
	fields := newIDFields(text, "application_")
	id := fields.app()
	return id, fields.finish(text, "an application", "application_1410901177871_0001")
}

// ParseAttemptID reads an attempt's id.
func ParseAttemptID(text string) (AttemptID, error) {
	fields := newIDFields(text, "appattempt_")
	id := fields.attempt()
	return id, fields.finish(text, "an attempt", "appattempt_1410901177871_0001_000001")
}

// ParseContainerID reads a container's id.
func ParseContainerID(text string) (ContainerID, error) {
	var id ContainerID
	fields := newIDFields(text, "container_")
	if rest, ok := strings.CutPrefix(fields.rest, "e"); ok {
		fields.rest = rest
		id.Epoch = uint32(fields.next(epochBits))
	}
	id.Attempt = fields.attempt()
	id.Sequence = fields.next(containerBits)
	return id, fields.finish(text, "a container", "container_1410901177871_0001_01_000001")
}

// Hadoop packs the epoch and the sequence into one signed 64-bit number.
const (
	containerBits = 40
	epochBits     = 63 - containerBits
)

// idFields reads numbers that underscores separate, and remembers any fault.
type idFields struct {
	rest      string
	more, bad bool
}

func newIDFields(text, prefix string) idFields {
	rest, ok := strings.CutPrefix(text, prefix)
	return idFields{rest: rest, bad: !ok}
}

func (f *idFields) next(bits int) int64 {
	var field string
	field, f.rest, f.more = strings.Cut(f.rest, "_")
	number, err := strconv.ParseUint(field, 10, bits)
	f.bad = f.bad || err != nil
	return int64(number)
}

func (f *idFields) app() AppID {
	return AppID{Cluster: f.next(63), Sequence: int32(f.next(31))}
}

func (f *idFields) attempt() AttemptID {
	return AttemptID{App: f.app(), Number: int32(f.next(31))}
}

func (f *idFields) finish(text, what, example string) error {
	if f.bad || f.more {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%.100q is not %s id, which looks like %s", text, what, example)
	}
	return nil
}
