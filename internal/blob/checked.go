package blob

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
)

// ErrChecksum means that content is not what its SHA-256 names.
var ErrChecksum = errors.New("the content does not match its digest")

// PutChecked stores content only if it has a SHA-256, given in lower-case hexadecimal.
func PutChecked(ctx context.Context, store Store, key string, size int64, content io.Reader, sum string) error {
	checked := &checkedReader{content: content, left: size, hash: sha256.New(), sum: sum}
	if err := checked.check(); err != nil {
		return err
	}
	return store.Put(ctx, key, size, checked)
}

// checkedReader holds back the last bytes of wrong content, so that the store never has all of it.
type checkedReader struct {
	content io.Reader
	left    int64
	hash    hash.Hash
	sum     string
}

func (c *checkedReader) Read(p []byte) (int, error) {
	n, err := c.content.Read(p[:min(int64(len(p)), c.left)])
	c.left -= int64(n)
	c.hash.Write(p[:n])
	if err := c.check(); err != nil {
		return 0, err
	}
	return n, err
}

func (c *checkedReader) check() error {
	if c.left == 0 && hex.EncodeToString(c.hash.Sum(nil)) != c.sum {
		return ErrChecksum
	}
	return nil
}
