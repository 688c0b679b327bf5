package logbundle

import (
	"archive/zip"
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

// FuzzBundle reads what a node may have sent. Offsets must only rise, or a reader that resumes would repeat itself.
func FuzzBundle(f *testing.F) {
	f.Add("7", []byte("output"), int64(-9))
	f.Add("", []byte("output"), int64(2))
	f.Add("-7", []byte("output"), int64(-1))
	f.Fuzz(func(t *testing.T, comment string, content []byte, offset int64) {
		var bundle bytes.Buffer
		archive := zip.NewWriter(&bundle)
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: "c/stdout", Comment: comment})
		require.NoError(t, err)
		_, err = entry.Write(content)
		require.NoError(t, err)
		if archive.Close() != nil {
			t.Skip("the comment is too long for a zip")
		}
		for _, data := range [][]byte{bundle.Bytes(), content} {
			reached := max(0, offset)
			_ = Read(bytes.NewReader(data), int64(len(data)), &api.ReadLogRequest{ContainerId: "c", File: "stdout", Offset: offset}, func(piece *api.ReadLogResponse) error {
				require.Greater(t, piece.GetNextOffset(), reached)
				require.LessOrEqual(t, len(piece.GetData()), PieceBytes)
				reached = piece.GetNextOffset()
				return nil
			})
		}
	})
}
