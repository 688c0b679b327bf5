package blob

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
)

// Moved returns a store that writes to one, and also holds what was written to a former. That is asked
// first, so it serves while the other is away.
func Moved(former, to Store) Store { return moved{to, former} }

type moved struct {
	Store
	former Store
}

func (m moved) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if content, err := m.former.Get(ctx, key, offset, length); !errors.Is(err, fs.ErrNotExist) {
		return content, err
	}
	return m.Store.Get(ctx, key, offset, length)
}

func (m moved) Stat(ctx context.Context, key string) (Info, error) {
	if info, err := m.former.Stat(ctx, key); !errors.Is(err, fs.ErrNotExist) {
		return info, err
	}
	return m.Store.Stat(ctx, key)
}

func (m moved) Put(ctx context.Context, key string, size int64, content io.Reader) error {
	if err := m.Store.Put(ctx, key, size, content); err != nil {
		return err
	}
	return m.former.Delete(ctx, key)
}

func (m moved) List(ctx context.Context, folder string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		for _, store := range []Store{m.former, m.Store} {
			for info, err := range store.List(ctx, folder) {
				if !yield(info, err) || err != nil {
					return
				}
			}
		}
	}
}

func (m moved) Delete(ctx context.Context, key string) error {
	return errors.Join(m.former.Delete(ctx, key), m.Store.Delete(ctx, key))
}
