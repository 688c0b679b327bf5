package uploads

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/blob"
)

func digestOf(content string) Digest {
	sum := sha256.Sum256([]byte(content))
	return Digest(hex.EncodeToString(sum[:]))
}

func keysOf(t *testing.T, store *Store) (keys []string) {
	for object, err := range store.Objects.List(t.Context(), ".") {
		require.NoError(t, err)
		keys = append(keys, object.Key)
	}
	return keys
}

func send(t *testing.T, store *Store, user, content string) {
	require.NoError(t, store.Write(t.Context(), user, digestOf(content), int64(len(content)), strings.NewReader(content)))
}

func TestOnlyWholeAndTrueUploadsAreKept(t *testing.T) {
	ctx, store := t.Context(), &Store{blob.Folder(t.TempDir())}
	require.ErrorContains(t, store.Write(ctx, "ada", digestOf("one"), 3, strings.NewReader("two")), "did the file change")
	require.ErrorContains(t, store.Write(ctx, "ada", digestOf("one"), 0, strings.NewReader("")), "did the file change")
	require.Error(t, store.Write(ctx, "ada", digestOf("one"), 3, strings.NewReader("on")))
	require.ErrorContains(t, store.Write(ctx, "ada", digestOf("one"), MaxBytes+1, nil), "4 GiB")
	require.Empty(t, keysOf(t, store))

	_, err := ParseDigest("../../cluster.key")
	require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(err))
}

func TestOnlyItsSendersCanTellThatAnUploadIsThere(t *testing.T) {
	ctx, store := t.Context(), &Store{blob.Folder(t.TempDir())}
	absent := store.Touch(ctx, "bob", digestOf("one"))
	require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, api.KindOf(absent))
	send(t, store, "ada", "one")
	require.NoError(t, store.Touch(ctx, "ada", digestOf("one")))
	require.Error(t, store.Write(ctx, "bob", digestOf("one"), 3, strings.NewReader("two")))
	require.EqualError(t, store.Touch(ctx, "bob", digestOf("one")), absent.Error())
	send(t, store, "bob", "one")
	require.NoError(t, store.Touch(ctx, "bob", digestOf("one")))
}

func TestSweepKeepsWhatIsInUseOrRecent(t *testing.T) {
	dir := t.TempDir()
	ctx, store := t.Context(), &Store{blob.Folder(dir)}
	for _, content := range []string{"used", "touched", "idle"} {
		send(t, store, "ada", content)
	}
	for _, key := range []string{"uploads/partial-1", "uploads/somebody else's"} {
		require.NoError(t, store.Objects.Put(ctx, key, 0, strings.NewReader("")))
	}
	for _, key := range keysOf(t, store) {
		require.NoError(t, os.Chtimes(filepath.Join(dir, key), time.Time{}, time.Now().Add(time.Hour-Retention)))
	}
	require.NoError(t, store.Sweep(ctx, nil, time.Now()))
	require.Len(t, keysOf(t, store), 8)

	require.NoError(t, store.Touch(ctx, "ada", digestOf("touched")))
	require.NoError(t, store.Sweep(ctx, []Digest{digestOf("used")}, time.Now().Add(2*time.Hour)))
	used, touched := digestOf("used"), digestOf("touched")
	require.ElementsMatch(t, []string{
		fileKey(used), senderKey(used, "ada"), fileKey(touched), senderKey(touched, "ada"), "uploads/somebody else's",
	}, keysOf(t, store))
}
