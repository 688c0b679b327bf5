// Package keptlogs keeps ended containers' logs in the store, as the bundles that nodes send. Their
// keys say which containers they may hold, so the store needs no index: logs/APPLICATION/NODE/FIRST-LAST-TAG.zip.
package keptlogs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/blob"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/logbundle"
	"github.com/clew/clew/internal/rpc"
)

const (
	// DefaultRetention applies where the configuration gives none.
	DefaultRetention = 30 * 24 * time.Hour
	// Logs leave a twentieth of a disk free, within these bounds, for uploads and the event log.
	minReserveBytes = 512 << 20
	maxReserveBytes = 4 << 30
	// windowBytes is read at once. It holds a bundle's list of entries, and most bundles whole.
	windowBytes = 512 << 10
	top         = "logs"
)

// Store is the kept logs.
type Store struct {
	Objects blob.Store
	// Retention is how long a bundle stays after it came. Negative means for ever.
	Retention time.Duration
}

func folderOf(app cluster.AppID, node string) (string, error) {
	name := url.QueryEscape(strings.ReplaceAll(node, ":", "_"))
	if !strings.Contains(node, ":") || len(name) > 255 {
		return "", api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%.100q is not a node's id, which is HOST:PORT", node)
	}
	return path.Join(top, app.String(), name), nil
}

// Write stores a bundle, whose containers lie between first and last.
func (s *Store) Write(ctx context.Context, node string, first, last cluster.ContainerID, size int64, bundle io.Reader) error {
	folder, err := folderOf(first.Attempt.App, node)
	switch {
	case err != nil:
		return err
	case first.Attempt.App != last.Attempt.App || first.Compare(last) > 0:
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%s to %s are not containers of one application, in order", first, last)
	case size <= 0 || size > rpc.MaxUploadBytes:
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "a bundle of logs must state its length, of at most 4 GiB")
	}
	free, total, err := s.Objects.Room()
	if err != nil {
		return err
	}
	if reserve := min(max(total/20, minReserveBytes), maxReserveBytes); free-size < reserve {
		return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "the manager's store has %d bytes free, and logs leave %d; "+
			"free some space there, or lower yarn.log-aggregation.retain-seconds", free, reserve)
	}
	// The tag keeps a bundle that is sent again from replacing one that is being read.
	return s.Objects.Put(ctx, fmt.Sprintf("%s/%s-%s-%.6s.zip", folder, first, last, rand.Text()), size, bundle)
}

func mayHold(key string, id cluster.ContainerID) bool {
	parts := strings.Split(path.Base(key), "-")
	if len(parts) != 3 {
		return false
	}
	first, firstErr := cluster.ParseContainerID(parts[0])
	last, lastErr := cluster.ParseContainerID(parts[1])
	return firstErr == nil && lastErr == nil && first.Compare(id) <= 0 && id.Compare(last) <= 0
}

// Read sends one log of a container that ran on a node. Its error is logbundle.ErrAbsent if the store has none of them.
func (s *Store) Read(ctx context.Context, node string, id cluster.ContainerID, request *api.ReadLogRequest, send func(*api.ReadLogResponse) error) error {
	request = &api.ReadLogRequest{ContainerId: id.String(), File: request.GetFile(), Offset: request.GetOffset()}
	return s.find(ctx, node, id, func(bundle io.ReaderAt, size int64) (sent bool, err error) {
		err = logbundle.Read(bundle, size, request, func(piece *api.ReadLogResponse) error {
			sent = true
			return send(piece)
		})
		return sent, err
	})
}

// List names the logs of a container that ran on a node. Its error is as Read's.
func (s *Store) List(ctx context.Context, node string, id cluster.ContainerID) (files []*api.LogFile, err error) {
	err = s.find(ctx, node, id, func(bundle io.ReaderAt, size int64) (_ bool, err error) {
		files, err = logbundle.List(bundle, size, id.String())
		return false, err
	})
	return files, err
}

// find tries the bundles that may hold a container, until one does or something of one has been sent.
func (s *Store) find(ctx context.Context, node string, id cluster.ContainerID, try func(bundle io.ReaderAt, size int64) (sent bool, _ error)) error {
	folder, err := folderOf(id.Attempt.App, node)
	if err != nil {
		return logbundle.ErrAbsent //nolint:nilerr // Write has refused them.
	}
	for bundle, err := range s.Objects.List(ctx, folder) {
		if err != nil {
			return err
		} else if !mayHold(bundle.Key, id) {
			continue
		}
		sent, err := try(&window{ctx: ctx, objects: s.Objects, object: bundle}, bundle.Size)
		if err == nil || api.KindOf(err) != api.ErrorKind_ERROR_KIND_UNSPECIFIED {
			return err
		} else if sent || !errors.Is(err, logbundle.ErrAbsent) && !errors.Is(err, fs.ErrNotExist) {
			return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "cannot read %s in the store: %v", bundle.Key, err)
		}
	}
	return logbundle.ErrAbsent
}

// window turns a zip reader's many small reads into few requests.
type window struct {
	ctx     context.Context
	objects blob.Store
	object  blob.Info
	start   int64
	data    []byte
}

func (w *window) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if at < 0 || at >= w.object.Size {
			return n, io.EOF
		}
		if at < w.start || at >= w.start+int64(len(w.data)) {
			if err := w.load(max(0, min(at, w.object.Size-windowBytes))); err != nil {
				return n, err
			}
		}
		n += copy(p[n:], w.data[at-w.start:])
	}
	return n, nil
}

func (w *window) load(start int64) error {
	data := make([]byte, min(windowBytes, w.object.Size))
	content, err := w.objects.Get(w.ctx, w.object.Key, start, int64(len(data)))
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	if _, err := io.ReadFull(content, data); err != nil {
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "reading %s in the store broke off: %v", w.object.Key, err)
	}
	w.start, w.data = start, data
	return nil
}

// Sweep removes the bundles whose retention ended before now.
func (s *Store) Sweep(ctx context.Context, now time.Time) error {
	if s.Retention < 0 {
		return nil
	}
	var failure error
	for bundle, err := range s.Objects.List(ctx, top) {
		if err == nil && now.Sub(bundle.Written) > s.Retention && ours(bundle.Key) {
			err = s.Objects.Delete(ctx, bundle.Key)
		}
		if api.Retryable(err) {
			return err
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

// ours spares what else a bucket or a folder has under "logs".
func ours(key string) bool {
	parts := strings.Split(key, "/")
	if len(parts) != 4 {
		return false
	}
	_, err := cluster.ParseAppID(parts[1])
	return err == nil && (strings.HasPrefix(parts[3], "partial-") || strings.HasPrefix(parts[3], "container_") && strings.HasSuffix(parts[3], ".zip"))
}
