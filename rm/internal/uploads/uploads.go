// Package uploads keeps the files that users send for their containers, in the store, by their SHA-256.
package uploads

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/blob"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
)

const (
	// MaxBytes bounds one upload.
	MaxBytes = rpc.MaxUploadBytes
	// reserveBytes stays free, since the event log may be on the same disk.
	reserveBytes = 256 << 20
	// Retention is how long a file stays after it was last sent or used, unless a live application names it.
	Retention = 7 * 24 * time.Hour
	// renewAfter spares a file that is used often a write each time.
	renewAfter = time.Hour
	// parallelTouches hides the round trips to S3 of a launch with many files.
	parallelTouches = 16

	scheme      = "upload:"
	filesName   = "uploads"
	sendersName = "senders"
)

// Digest is a file's SHA-256, in lower-case hexadecimal.
type Digest string

// ParseDigest checks a digest, which makes it safe as a file's name.
func ParseDigest(text string) (Digest, error) {
	sum, err := hex.DecodeString(text)
	if err != nil || len(sum) != sha256.Size {
		return "", api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%.100q is not a SHA-256, which is 64 hexadecimal digits", text)
	}
	return Digest(hex.EncodeToString(sum)), nil
}

// DigestsOf returns the uploads that a launch spec names.
func DigestsOf(spec *api.LaunchSpec) ([]Digest, error) {
	var digests []Digest
	for _, file := range spec.GetFiles() {
		if text, ok := strings.CutPrefix(file.GetUrl(), scheme); ok {
			digest, err := ParseDigest(text)
			if err != nil {
				return nil, err
			}
			digests = append(digests, digest)
		}
	}
	return digests, nil
}

// Store is the uploads. An upload is uploads/DIGEST, and senders/DIGEST/USER says that a user has sent it,
// and when they last used it. Knowing a digest is not having the file, so only a sender may use an upload.
type Store struct{ Objects blob.Store }

func fileKey(digest Digest) string { return filesName + "/" + string(digest) }

func senderKey(digest Digest, user string) string {
	return fmt.Sprintf("%s/%s/%x", sendersName, digest, sha256.Sum256([]byte(user)))
}

// Touch renews the retention of a file that a user has sent, or reports that there is none.
func (s *Store) Touch(ctx context.Context, user string, digest Digest) error {
	sender, err := s.Objects.Stat(ctx, senderKey(digest, user))
	if err == nil && time.Since(sender.Written) > renewAfter {
		err = s.noteSender(ctx, user, digest)
	}
	if err == nil {
		_, err = s.Objects.Stat(ctx, fileKey(digest))
	}
	return notFound(digest, err)
}

// TouchAll is Touch for each upload of a launch spec.
func (s *Store) TouchAll(ctx context.Context, user string, spec *api.LaunchSpec) error {
	digests, err := DigestsOf(spec)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelTouches)
	for _, digest := range digests {
		group.Go(func() error { return s.Touch(ctx, user, digest) })
	}
	return group.Wait()
}

func (s *Store) noteSender(ctx context.Context, user string, digest Digest) error {
	return s.Objects.Put(ctx, senderKey(digest, user), int64(len(user)), strings.NewReader(user))
}

// Read opens a file, whoever sent it.
func (s *Store) Read(ctx context.Context, digest Digest) (content io.ReadCloser, size int64, err error) {
	info, err := s.Objects.Stat(ctx, fileKey(digest))
	if err == nil {
		content, err = s.Objects.Get(ctx, fileKey(digest), 0, blob.ToEnd)
	}
	return content, info.Size, notFound(digest, err)
}

// List returns the digests of the files that are whole.
func (s *Store) List(ctx context.Context) (digests []Digest, _ error) {
	for file, err := range s.Objects.List(ctx, filesName) {
		if err != nil {
			return nil, err
		}
		if digest, err := ParseDigest(strings.TrimPrefix(file.Key, filesName+"/")); err == nil {
			digests = append(digests, digest)
		}
	}
	return digests, nil
}

// notFound does not tell whether somebody else has sent the file.
func notFound(digest Digest, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "the manager has no upload %s; send the file again", digest)
	}
	return err
}

// Write stores a user's content of a stated size, if it has the digest. The file appears whole or not at all.
func (s *Store) Write(ctx context.Context, user string, digest Digest, size int64, content io.Reader) error {
	if size < 0 || size > MaxBytes {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID,
			"an upload must state its length, of at most %d bytes (4 GiB); put a larger file in a folder that the nodes share", int64(MaxBytes))
	}
	if free, _, err := s.Objects.Room(); err != nil {
		return err
	} else if free < size+reserveBytes {
		return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT,
			"the manager's store has %d bytes free, which is too little for %d more and the 256 MiB that it keeps free; free some space there", free, size)
	}
	err := blob.PutChecked(ctx, s.Objects, fileKey(digest), size, content, string(digest))
	if errors.Is(err, blob.ErrChecksum) {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the upload's SHA-256 is not %s; did the file change while it was sent?", digest)
	} else if err != nil {
		return err
	}
	return s.noteSender(ctx, user, digest)
}

// Sweep removes the files whose retention ended before now, but for those in use.
func (s *Store) Sweep(ctx context.Context, inUse []Digest, now time.Time) error {
	keep := map[Digest]bool{}
	for _, digest := range inUse {
		keep[digest] = true
	}
	var failure error
	for file, err := range s.Objects.List(ctx, filesName) {
		name := strings.TrimPrefix(file.Key, filesName+"/")
		digest, notDigest := ParseDigest(name)
		switch {
		case err != nil, now.Sub(file.Written) <= Retention, keep[digest]:
		case notDigest == nil:
			err = s.removeIfUnused(ctx, digest, now)
		case strings.HasPrefix(name, "partial-"):
			err = s.Objects.Delete(ctx, file.Key)
		}
		if api.Retryable(err) {
			return err
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

func (s *Store) removeIfUnused(ctx context.Context, digest Digest, now time.Time) error {
	var keys []string
	for sender, err := range s.Objects.List(ctx, sendersName+"/"+string(digest)) {
		if err != nil || now.Sub(sender.Written) <= Retention {
			return err
		}
		keys = append(keys, sender.Key)
	}
	for _, key := range append(keys, fileKey(digest)) {
		if err := s.Objects.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// UsedBy returns the uploads that a live application may still need.
func UsedBy(app *cluster.App) []Digest {
	// Both lists were checked before they were logged.
	submitted, _ := DigestsOf(app.Launch.GetOpen())
	saved, _ := DigestsOf(app.Saved.GetSealed().GetOpen())
	return append(submitted, saved...)
}
