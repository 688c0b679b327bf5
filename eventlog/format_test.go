package eventlog

import (
	"bytes"
	"encoding/hex"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var example = Commit{
	Position: Position{Cluster: ClusterID(bytes.Repeat([]byte{0xc1}, 16)), Slot: 1, TimeMs: 1_700_000_000_000},
	Writer:   WriterID(bytes.Repeat([]byte{0xa7}, 16)),
	Payload:  []byte("hello"),
}

func TestTheDocumentedExampleIsWhatIsWritten(t *testing.T) {
	page, err := os.ReadFile("../docs/log-format.md")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```hex\n(.*?)```").FindSubmatch(page)
	require.NotNil(t, block)
	digits := strings.Join(strings.Fields(regexp.MustCompile("#.*").ReplaceAllString(string(block[1]), "")), "")
	require.Equal(t, hex.EncodeToString(recordOf(example)), digits)
}

func TestPositionKeepsItsStoredForm(t *testing.T) {
	p := Position{Cluster: ClusterID{0xc1}, Slot: 2, Hash: Hash{0xab}, Offset: 3, TimeMs: 4, Snapshot: 1}
	data, err := p.MarshalBinary()
	require.NoError(t, err)
	require.Equal(t, "01"+p.Cluster.String()+"0000000000000002"+p.Hash.String()+"0000000000000003"+"0000000000000004"+"0000000000000001",
		hex.EncodeToString(data))
	var back Position
	require.NoError(t, back.UnmarshalBinary(data))
	require.Equal(t, p, back)
	for _, bad := range [][]byte{nil, data[:len(data)-1], append(data, 0), append([]byte{2}, data[1:]...)} {
		require.Error(t, back.UnmarshalBinary(bad))
	}
}

func TestParseHash(t *testing.T) {
	want := Hash{0xab, 31: 0xcd}
	got, err := ParseHash(strings.ToUpper(want.String()))
	require.NoError(t, err)
	require.Equal(t, want, got)
	for _, bad := range []string{"", "abcd", want.String() + "00", strings.Repeat("x", 64)} {
		_, err := ParseHash(bad)
		require.ErrorContains(t, err, "64 hexadecimal digits")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(recordOf(example), false)
	f.Add(recordOf(example)[:stableEnd], true)
	f.Add([]byte(magic), false)
	f.Fuzz(func(t *testing.T, record []byte, mendHash bool) {
		if mendHash && len(record) >= stableEnd { // Or the fuzzer would never get past the checksum.
			record = withVersion(bytes.Clone(record), versionOf(record))
		}
		c, form := decode(Record{Value: record})
		if form == whole {
			require.Equal(t, record, recordOf(c))
		}
		commits, err := readAll(NewReader(&memory{records: []Record{{Value: record}}}, Position{}))
		require.False(t, Retryable(err))
		require.Equal(t, form == whole && c.Slot == 1 && c.Parent == Hash{} && c.TimeMs >= 0, len(commits) == 1)
	})
}
