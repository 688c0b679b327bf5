// Package dfs is what MapReduce needs of a file system that every node reaches.
package dfs

import (
	"context"
	"io"
)

// Info describes a file or a folder.
type Info struct {
	// Name is the last element of its path.
	Name   string
	Folder bool
	Size   int64
	// BlockSize is the size of a file's blocks, or 0 where files have none.
	BlockSize int64
}

// Block is a stretch of a file, and the hosts that hold a copy of it.
type Block struct {
	Offset, Length int64
	Hosts          []string
}

// Source is a file system to read. Paths are absolute, with slashes. A missing one is fs.ErrNotExist.
// A Source is safe for concurrent use.
type Source interface {
	Stat(ctx context.Context, path string) (Info, error)
	// List returns what lies directly in a folder, in any order.
	List(ctx context.Context, folder string) ([]Info, error)
	// Blocks returns a file's blocks in order, or none if no host is nearer to it than another.
	Blocks(ctx context.Context, path string) ([]Block, error)
	// Open reads from an offset below the file's size, or from 0, to its end. The caller may close it early.
	Open(ctx context.Context, path string, offset int64) (io.ReadCloser, error)
}

// FileSystem is a Source that can be written, and that renames atomically.
type FileSystem interface {
	Source
	// Create makes or replaces a file in a folder that exists. It is durable once Close has succeeded.
	Create(ctx context.Context, path string) (io.WriteCloser, error)
	// MakeFolder makes a folder and those above it. It succeeds on one that exists.
	MakeFolder(ctx context.Context, path string) error
	// Rename moves a file or a folder into a folder that exists. If to exists, the error is fs.ErrExist.
	Rename(ctx context.Context, from, to string) error
	// RemoveAll removes a file, or a folder with all that is in it. It succeeds on one that is missing.
	RemoveAll(ctx context.Context, path string) error
}
