//go:build !linux

package kernel

import (
	"errors"
	"os"
	"syscall"
	"time"
)

func SinceBoot() time.Duration        { return 0 }
func FreeStart(*os.File, int64) error { return errors.ErrUnsupported }
func BecomeSubreaper() error          { return errors.ErrUnsupported }
func HasOrphans() bool                { return true }

func WithFileRights(_, _ uint32, _ []uint32, _ func() error) error { return errors.ErrUnsupported }
func ForkIntoCgroup(*syscall.SysProcAttr, int)                     {}
