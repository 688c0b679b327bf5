package blob

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"iter"
	"strings"
)

// Moved returns a store that writes to one, and also holds what was written to a former. That is asked
// first, so it serves while the other is away. No key may be written to both.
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

// Prepare also tries a write, since another user may have made the folder.
func (m moved) Prepare(ctx context.Context) error {
	probe := "probe-" + rand.Text()
	if err := m.Store.Prepare(ctx); err != nil {
		return err
	} else if err := m.Put(ctx, probe, 0, strings.NewReader("")); err != nil {
		return err
	}
	return m.Store.Delete(ctx, probe)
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
	if _, err := m.former.Stat(ctx, key); err == nil {
		return m.former.Delete(ctx, key)
	}
	return m.Store.Delete(ctx, key)
}
