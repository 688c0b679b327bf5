package eventlog

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
)

// Slot numbers the commits of a log without gaps. The first is 1.
type Slot uint64

func (s Slot) String() string { return strconv.FormatUint(uint64(s), 10) }

// Offset numbers the records of a Store, from 0. Skipped records have offsets but no slots.
type Offset int64

func (o Offset) String() string { return strconv.FormatInt(int64(o), 10) }

// Hash is a commit's SHA-256. It covers the parent's hash, and so the whole history up to the commit.
type Hash [32]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// ParseHash reads what [Hash.String] wrote.
func ParseHash(text string) (Hash, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != len(Hash{}) {
		return Hash{}, fmt.Errorf("%.80q is not a commit hash: give all 64 hexadecimal digits", text)
	}
	return Hash(raw), nil
}

// ClusterID is drawn at random for a log's first commit, and repeated in every other.
type ClusterID [16]byte

func (id ClusterID) String() string { return hex.EncodeToString(id[:]) }

// WriterID is drawn at random for each Writer, so that two writers never propose the same bytes.
type WriterID [16]byte

func (id WriterID) String() string { return hex.EncodeToString(id[:]) }

// Position is the place of a winning commit: all that is needed to read or write on from it.
// The zero Position is before the first commit.
type Position struct {
	Cluster  ClusterID
	Slot     Slot
	Hash     Hash
	Offset   Offset
	TimeMs   int64 // Since the Unix epoch. Never less than the parent's.
	Snapshot Slot  // The slot in which the newest whole snapshot begins, or 0.
}

// following is the offset of the first record after p.
func (p Position) following() Offset {
	if p.Slot == 0 {
		return 0
	}
	return p.Offset + 1
}

const positionVersion = 1

// MarshalBinary encodes p for a cursor that is kept on disk.
func (p Position) MarshalBinary() ([]byte, error) {
	return binary.Append([]byte{positionVersion}, binary.BigEndian, p)
}

// UnmarshalBinary reads what [Position.MarshalBinary] wrote.
func (p *Position) UnmarshalBinary(data []byte) error {
	if len(data) != 1+binary.Size(p) || data[0] != positionVersion {
		return fmt.Errorf("these %d bytes are not a log position of version %d", len(data), positionVersion)
	}
	_, err := binary.Decode(data[1:], binary.BigEndian, p)
	return err
}
