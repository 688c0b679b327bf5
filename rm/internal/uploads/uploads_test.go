package uploads

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func digestOf(content string) Digest {
	sum := sha256.Sum256([]byte(content))
	return Digest(hex.EncodeToString(sum[:]))
}

func TestOnlyWholeAndTrueUploadsAreKept(t *testing.T) {
	store, err := Open("file://" + t.TempDir())
	require.NoError(t, err)
	require.ErrorContains(t, store.Write(digestOf("one"), 3, strings.NewReader("two")), "did the file change")
	require.Error(t, store.Write(digestOf("one"), 3, strings.NewReader("on")))
	require.ErrorContains(t, store.Write(digestOf("one"), MaxBytes+1, nil), "4 GiB")
	entries, err := os.ReadDir(store.dir)
	require.NoError(t, err)
	require.Empty(t, entries)

	_, err = ParseDigest("../../cluster.key")
	require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(err))
	_, err = Open("s3://bucket")
	require.ErrorContains(t, err, "--store takes a folder")
}

func TestSweepKeepsWhatIsInUseOrRecent(t *testing.T) {
	store, err := Open(t.TempDir())
	require.NoError(t, err)
	for _, content := range []string{"used", "idle"} {
		require.NoError(t, store.Write(digestOf(content), 4, strings.NewReader(content)))
	}
	require.NoError(t, store.Sweep(nil, time.Now().Add(Retention-time.Hour)))
	require.NoError(t, store.Touch(digestOf("idle")))
	require.NoError(t, store.Sweep([]Digest{digestOf("used")}, time.Now().Add(Retention+time.Hour)))
	require.NoError(t, store.Touch(digestOf("used")))
	require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, api.KindOf(store.Touch(digestOf("idle"))))
}
