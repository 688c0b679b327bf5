//go:build !linux

package localize

import (
	"errors"
	"io/fs"
	"os"
)

// A node runs only on Linux. These let the binary be built as a client elsewhere.

func openResolved(string, bool) (*os.File, error) { return nil, errors.ErrUnsupported }
func inProc(*os.File) bool                        { return false }
func stampOf(fs.FileInfo) string                  { return "" }
