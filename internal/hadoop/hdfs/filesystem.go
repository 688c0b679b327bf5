package hdfs

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"sync"
	"time"

	library "github.com/colinmarc/hdfs/v2"

	"github.com/clew/clew/internal/dfs"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

const blocksPerCall = 1000

// FileSystem is a dfs.FileSystem, as one user has it. It needs no closing. An error that may pass is
// api.Retryable, and comes only after a name node has been given time.
type FileSystem struct {
	// Umask is taken from the modes of new files and folders.
	Umask fs.FileMode

	authority, user        string
	byHostName             bool
	replication, blockSize int64 // 0 leaves it to the name node.
	patience               time.Duration

	mu        sync.Mutex
	nameNodes []string // The likeliest to be active comes first.
	idle      *session
}

var _ dfs.FileSystem = (*FileSystem)(nil)

// Authority is the HOST:PORT or the name service, also if fs.defaultFS gave it.
func (f *FileSystem) Authority() string { return f.authority }

// URL is for messages: the path is not escaped.
func (f *FileSystem) URL(path string) string { return Scheme + "://" + f.authority + path }

// Status is all that is known of a file or a folder.
type Status struct {
	dfs.Info
	Modified time.Time
	Mode     fs.FileMode
	// ID is new for a file that replaces another.
	ID uint64
}

func statusOf(info fs.FileInfo) Status {
	raw := info.Sys().(*library.FileStatus)
	return Status{
		Info:     dfs.Info{Name: info.Name(), Folder: info.IsDir(), Size: info.Size(), BlockSize: int64(raw.GetBlocksize())},
		Modified: info.ModTime(), Mode: info.Mode().Perm(), ID: raw.GetFileId(),
	}
}

func (s *session) status(path string) (Status, error) {
	info, err := s.Stat(path)
	if err != nil {
		return Status{}, err
	}
	return statusOf(info), nil
}

// Status is Stat, in full.
func (f *FileSystem) Status(ctx context.Context, path string) (status Status, err error) {
	err = f.do(ctx, path, func(s *session) (err error) {
		status, err = s.status(path)
		return err
	})
	return status, err
}

// Stat implements dfs.Source.
func (f *FileSystem) Stat(ctx context.Context, path string) (dfs.Info, error) {
	status, err := f.Status(ctx, path)
	return status.Info, err
}

// Statuses is List, in full and by name.
func (f *FileSystem) Statuses(ctx context.Context, folder string) (all []Status, err error) {
	err = f.do(ctx, folder, func(s *session) error {
		opened, err := s.Open(folder)
		if err != nil {
			return err
		} else if !opened.Stat().IsDir() {
			return refusal("it is not a folder")
		}
		infos, err := opened.Readdir(0)
		all = make([]Status, len(infos))
		for i, info := range infos {
			all[i] = statusOf(info)
		}
		return err
	})
	return all, err
}

// List implements dfs.Source.
func (f *FileSystem) List(ctx context.Context, folder string) ([]dfs.Info, error) {
	all, err := f.Statuses(ctx, folder)
	infos := make([]dfs.Info, len(all))
	for i, status := range all {
		infos[i] = status.Info
	}
	return infos, err
}

// Walk visits all that is below a folder, each folder before its content, by the path from root. A folder
// that is removed meanwhile counts as empty.
func (f *FileSystem) Walk(ctx context.Context, root string, visit func(name string, status Status) error) error {
	for folders := []string{""}; len(folders) > 0; folders = folders[1:] {
		all, err := f.Statuses(ctx, path.Join(root, folders[0]))
		if err != nil && (folders[0] == "" || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		for _, status := range all {
			name := path.Join(folders[0], status.Name)
			if err := visit(name, status); err != nil {
				return err
			} else if status.Folder {
				folders = append(folders, name)
			}
		}
	}
	return nil
}

// Blocks implements dfs.Source. A host is named as its data node names itself.
func (f *FileSystem) Blocks(ctx context.Context, path string) (blocks []dfs.Block, err error) {
	err = f.do(ctx, path, func(s *session) error {
		status, err := s.status(path)
		blocks = nil
		for offset := int64(0); err == nil && offset < status.Size; {
			response := &yarnpb.BlockLocationsResponse{}
			length := min(status.Size-offset, blocksPerCall*status.BlockSize)
			err = s.call("getBlockLocations", &yarnpb.BlockLocationsRequest{Path: &path, Offset: new(uint64(offset)), Length: new(uint64(length))}, response)
			asked := offset
			for _, located := range response.GetLocated().GetBlocks() {
				block := dfs.Block{Offset: int64(located.GetOffset()), Length: int64(located.GetExtent().GetLength())}
				for _, holder := range located.GetHolders() {
					block.Hosts = append(block.Hosts, holder.GetId().GetHost())
				}
				blocks, offset = append(blocks, block), block.Offset+block.Length
			}
			if offset <= asked { // The file has shrunk.
				break
			}
		}
		return err
	})
	return blocks, err
}

// MakeFolder implements dfs.FileSystem.
func (f *FileSystem) MakeFolder(ctx context.Context, path string) error {
	return f.do(ctx, path, func(s *session) error { return s.MkdirAll(path, fs.ModePerm&^f.Umask) })
}

// Rename implements dfs.FileSystem. The name node itself sees that the target does not exist.
func (f *FileSystem) Rename(ctx context.Context, from, to string) error {
	return f.rename(ctx, from, to, false)
}

// Replace is Rename that takes the place of a file.
func (f *FileSystem) Replace(ctx context.Context, from, to string) error {
	return f.rename(ctx, from, to, true)
}

func (f *FileSystem) rename(ctx context.Context, from, to string, overwrite bool) error {
	var moving uint64
	return f.do(ctx, from+" to "+to, func(s *session) error {
		if moving != 0 { // The last try may have lost only its answer.
			if arrived, err := s.status(to); err == nil && arrived.ID == moving {
				return nil
			}
		}
		source, err := s.status(from)
		if err != nil {
			return err
		}
		moving = source.ID
		return s.call("rename2", &yarnpb.RenameRequest{From: &from, To: &to, Overwrite: &overwrite}, &yarnpb.Empty{})
	})
}

// Remove removes a file or an empty folder. It succeeds on one that is missing.
func (f *FileSystem) Remove(ctx context.Context, path string) error {
	return f.do(ctx, path, func(s *session) error { return unlessMissing(s.Remove(path)) })
}

// RemoveAll implements dfs.FileSystem. Nothing goes to the trash.
func (f *FileSystem) RemoveAll(ctx context.Context, path string) error {
	return f.do(ctx, path, func(s *session) error { return s.RemoveAll(path) })
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Room returns the bytes that the data nodes have free, and all that they have.
func (f *FileSystem) Room(ctx context.Context) (free, total int64, err error) {
	err = f.do(ctx, "/", func(s *session) error {
		info, err := s.StatFs()
		free, total = int64(info.Remaining), int64(info.Capacity)
		return err
	})
	return free, total, err
}
