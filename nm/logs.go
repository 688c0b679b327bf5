package nm

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
	"unicode/utf8"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/logbundle"
	"github.com/clew/clew/nm/internal/logfile"
)

const (
	// A follower looks at a quiet file less and less often, between these bounds.
	// The container's end wakes it at once.
	minFollowPause = 10 * time.Millisecond
	maxFollowPause = 200 * time.Millisecond
	// expiryInterval is the longest that logs outstay their retention.
	expiryInterval = time.Hour
	// maxListedLogs is far more files than any framework writes.
	maxListedLogs = 10_000
)

// withLogs fails if the node has no logs of a container. It returns the container, or nil if that has ended.
func (n *Node) withLogs(id cluster.ContainerID) (*container, error) {
	n.mu.Lock()
	c := n.containers[id]
	known, err := n.lookUp(id)
	closed := n.applicationClosed(id.Attempt.App)
	n.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(n.logDir(id)); err != nil && (known == nil || closed && !known.Unlaunched) {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND,
			"node %s has no logs of %s: it has not been launched there, or its application ended over %s ago", n.id, id, n.options.LogRetention)
	}
	return c, nil
}

func (n *Node) listLogs(id cluster.ContainerID) ([]*api.LogFile, error) {
	if _, err := n.withLogs(id); err != nil {
		return nil, err
	}
	found, err := logfile.List(n.logDir(id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []*api.LogFile
	for _, info := range found {
		if utf8.ValidString(info.Name()) && len(files) < maxListedLogs { // No request could name any other.
			files = append(files, &api.LogFile{Name: info.Name(), SizeBytes: info.Size(), ModifiedMs: info.ModTime().UnixMilli()})
		}
	}
	return files, nil
}

// readLog sends one of a container's logs, piece by piece.
func (n *Node) readLog(ctx context.Context, id cluster.ContainerID, request *api.ReadLogRequest, send func(*api.ReadLogResponse) error) error {
	c, err := n.withLogs(id)
	if err != nil {
		return err
	}
	reader := logReader{dir: n.logDir(id), name: request.GetFile(), offset: request.GetOffset(), send: send}
	following := request.GetFollow() && c != nil
	for wait := minFollowPause; ; wait = min(2*wait, maxFollowPause) {
		before := reader.offset
		err := reader.catchUp()
		missing := errors.Is(err, fs.ErrNotExist)
		switch {
		case err != nil && !missing:
			return err
		case !following && missing:
			return logbundle.NoSuchLog(id.String(), reader.name)
		case !following:
			return nil
		case reader.offset != before:
			wait = minFollowPause
		}
		select {
		case <-time.After(wait):
		case <-c.gone:
			following = false
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type logReader struct {
	dir, name string
	offset    int64
	send      func(*api.ReadLogResponse) error
}

// catchUp sends what the file holds now. It opens it anew, since a container may replace it.
func (r *logReader) catchUp() error {
	f, err := logfile.Open(r.dir, r.name)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if r.offset < 0 {
		r.offset = max(0, size+r.offset)
	}
	for r.offset < size {
		data, start, err := logfile.ReadAt(f, r.offset, logbundle.PieceBytes)
		if err != nil || len(data) == 0 {
			return err
		}
		if start > r.offset {
			if err := r.send(logbundle.Notice(r.offset, start)); err != nil {
				return err
			}
		}
		r.offset = start + int64(len(data))
		if err := r.send(&api.ReadLogResponse{Data: data, NextOffset: r.offset}); err != nil {
			return err
		}
	}
	return nil
}

// expireLogs removes the logs of applications that ended longer ago than the retention time.
func (n *Node) expireLogs() {
	root := filepath.Join(n.options.DataDir, logsName)
	for ; n.ctx.Err() == nil; pause(n.ctx, min(expiryInterval, n.options.LogRetention)) {
		entries, _ := os.ReadDir(root)
		for _, entry := range entries {
			id, err := cluster.ParseAppID(entry.Name())
			n.mu.Lock()
			keep := err != nil || n.closed || n.apps[id] != nil
			n.mu.Unlock()
			if info, err := entry.Info(); !keep && err == nil && time.Since(info.ModTime()) > n.options.LogRetention {
				n.remove(filepath.Join(root, entry.Name()))
			}
		}
	}
}
