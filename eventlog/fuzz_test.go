package eventlog

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzPage(f *testing.F) {
	leaf := hostOrder.AppendUint16(hostOrder.AppendUint16(make([]byte, 8), leafPage), 1)
	for _, field := range []uint32{0, 0, elementBytes, 1, 1} {
		leaf = hostOrder.AppendUint32(leaf, field)
	}
	leaf = append(leaf, "kv"...)
	_, err := parseNode(leaf)
	require.NoError(f, err)
	f.Add(leaf)
	f.Fuzz(func(t *testing.T, data []byte) {
		if n, err := parseNode(data[:len(data):len(data)]); err == nil {
			for i := range n.len() {
				require.NotEmpty(t, n.at(i).key)
			}
		}
	})
}

func FuzzPosition(f *testing.F) {
	seed, err := Position{Slot: 1}.MarshalBinary()
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var p Position
		if p.UnmarshalBinary(data) == nil {
			again, err := p.MarshalBinary()
			require.NoError(t, err)
			require.Equal(t, data, again)
			hash, err := ParseHash(p.Hash.String())
			require.NoError(t, err)
			require.Equal(t, p.Hash, hash)
		}
	})
}
