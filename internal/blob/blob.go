// Package blob is the manager's --store: objects under keys, in a folder, S3 or HDFS.
package blob

import (
	"context"
	"errors"
	"io"
	"iter"
	"math"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/clew/clew/internal/hadoop/hdfs"
	"github.com/clew/clew/internal/s3"
)

// ToEnd is the length of a read that goes to an object's end.
const ToEnd = math.MaxInt64

// Info describes an object.
type Info struct {
	Key     string
	Size    int64
	Written time.Time
}

// Store holds objects, whose keys are paths with slashes. Several processes may share one. A missing
// object is fs.ErrNotExist, and a fault that may pass is an *api.Error that is retryable.
type Store interface {
	// Put stores size bytes durably. The object appears whole, or not at all if content fails or is short.
	Put(ctx context.Context, key string, size int64, content io.Reader) error
	// Get reads from an offset inside the object, or from 0.
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	Stat(ctx context.Context, key string) (Info, error)
	// List yields the objects below a folder, at any depth. An error is the last item.
	List(ctx context.Context, folder string) iter.Seq2[Info, error]
	// Delete succeeds on an object that is missing.
	Delete(ctx context.Context, key string) error
	// Room returns the bytes that are free, and all there are.
	Room() (free, total int64, err error)
	// Prepare makes a folder, or checks that a bucket can be listed.
	Prepare(ctx context.Context) error
}

// Open takes a folder, its file:// URL, s3://BUCKET/PREFIX or an hdfs:// URL. It touches nothing yet.
func Open(location string) (Store, error) { return OpenAt(location, os.Getenv("HADOOP_CONF_DIR")) }

// OpenAt is Open with the folder of Hadoop's configuration, in which HDFS's name nodes are found.
func OpenAt(location, confDir string) (Store, error) {
	if hdfs.IsURL(location) {
		return openHDFS(location, confDir)
	}
	if s3.IsURL(location) {
		return openBucket(location, os.Getenv)
	}
	if !strings.Contains(location, "://") {
		return Folder(location), nil
	}
	parsed, err := url.Parse(location)
	if err != nil || parsed.Scheme != "file" || parsed.Host != "" || parsed.Path == "" {
		return nil, errors.New("--store takes a folder, or a URL such as file:///shared/clew, s3://bucket/clew or hdfs://namenode:8020/clew")
	}
	return Folder(parsed.Path), nil
}
