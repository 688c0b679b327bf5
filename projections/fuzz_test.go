package projections

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzRows requires that a damaged row gives an error, after which the projections are rebuilt, or decodes to something stable.
func FuzzRows(f *testing.F) {
	position, err := cursor{nextPart: 2}.encode()
	require.NoError(f, err)
	f.Add(position)
	f.Add([]byte((&trail{record: []byte("app"), marks: []mark{{1, 2}, {5, 9}}, ended: []entry{{3, []byte("container")}}}).encode(nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := decodeCursor(data); err == nil {
			encoded, err := c.encode()
			require.NoError(t, err)
			again, err := decodeCursor(encoded)
			require.NoError(t, err)
			require.Equal(t, c, again)
		}
		if read, err := decodeTrail(1, data); err == nil {
			again, err := decodeTrail(1, read.encode(nil))
			require.NoError(t, err)
			require.Equal(t, read, again)
		}
	})
}
