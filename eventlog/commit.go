package eventlog

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
)

// MaxPayloadBytes keeps a commit, with its header and Kafka's, below the broker's default limit of 1 MiB.
const MaxPayloadBytes = 900 << 10

// Commit is one link of the chain.
type Commit struct {
	Position
	Parent  Hash // Zero in the first commit.
	Writer  WriterID
	Payload []byte
}

const (
	// magic is not valid UTF-8, so no line of text can be mistaken for a commit.
	magic         = "\x89CLW"
	formatVersion = 1
)

// Where each field of a record begins. Numbers are big-endian.
const (
	// These four keep their place and meaning in every version. That is how a reader tells damage from a newer
	// format, and skips a late record of a version that it cannot read.
	hashAt    = 4
	versionAt = 36 // The hash covers everything from here on.
	slotAt    = 38
	stableEnd = 46

	clusterAt  = 46
	parentAt   = 62
	writerAt   = 94
	timeAt     = 110
	snapshotAt = 118
	payloadAt  = 126

	maxRecordBytes = payloadAt + MaxPayloadBytes
)

// seal encodes c, and returns it with its hash and with a payload that is part of the record.
func seal(c Commit) (Commit, []byte) {
	record := make([]byte, payloadAt+len(c.Payload))
	copy(record, magic)
	binary.BigEndian.PutUint16(record[versionAt:], formatVersion)
	binary.BigEndian.PutUint64(record[slotAt:], uint64(c.Slot))
	copy(record[clusterAt:], c.Cluster[:])
	copy(record[parentAt:], c.Parent[:])
	copy(record[writerAt:], c.Writer[:])
	binary.BigEndian.PutUint64(record[timeAt:], uint64(c.TimeMs))
	binary.BigEndian.PutUint64(record[snapshotAt:], uint64(c.Snapshot))
	copy(record[payloadAt:], c.Payload)
	c.Hash, c.Payload = sha256.Sum256(record[versionAt:]), record[payloadAt:]
	copy(record[hashAt:], c.Hash[:])
	return c, record
}

// form is how much of a record could be read.
type form int

const (
	whole     form = iota
	noMagic        // Nothing is known.
	corrupt        // Nothing can be trusted.
	newer          // The hash is right and the slot is known.
	malformed      // The hash is right and the slot is known, but no version of clew writes this.
)

// decode reads a record. The payload is part of it.
func decode(r Record) (Commit, form) {
	b := r.Value
	if !bytes.HasPrefix(b, []byte(magic)) {
		return Commit{}, noMagic
	}
	if len(b) < stableEnd || sha256.Sum256(b[versionAt:]) != [sha256.Size]byte(b[hashAt:]) {
		return Commit{}, corrupt
	}
	c := Commit{Position: Position{Slot: Slot(binary.BigEndian.Uint64(b[slotAt:])), Hash: Hash(b[hashAt:]), Offset: r.Offset}}
	switch version := versionOf(b); {
	case version > formatVersion:
		return c, newer
	case version == 0 || len(b) < payloadAt || len(b) > maxRecordBytes:
		return c, malformed
	}
	c.Cluster = ClusterID(b[clusterAt:])
	c.Parent = Hash(b[parentAt:])
	c.Writer = WriterID(b[writerAt:])
	c.TimeMs = int64(binary.BigEndian.Uint64(b[timeAt:]))
	c.Snapshot = Slot(binary.BigEndian.Uint64(b[snapshotAt:]))
	c.Payload = b[payloadAt:]
	return c, whole
}

func versionOf(record []byte) uint16 { return binary.BigEndian.Uint16(record[versionAt:]) }
