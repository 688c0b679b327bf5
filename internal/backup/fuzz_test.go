package backup

import (
	"crypto/sha256"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testlog"
)

func FuzzRemains(f *testing.F) {
	log := testlog.NewMemory()
	_, err := testlog.New(log, testlog.Options{Seed: 1}).Next(f.Context())
	require.NoError(f, err)
	records, err := log.Read(f.Context(), 0, 1)
	require.NoError(f, err)
	seed := append(append([]byte{}, records[0].Value...), "and what follows"...)
	require.Equal(f, records[0].Value, commitAt(seed))
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if record := commitAt(data); record != nil {
			hash := sha256.Sum256(record[hashedFrom:])
			require.Equal(t, hash[:], record[hashAt:hashedFrom])
		}
	})
}
