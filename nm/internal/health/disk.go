package health

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"syscall"
)

const probeName = "disk-probe"

// Marks say when a disk counts as full, and when it stops doing so.
type Marks struct {
	FullPercent, LowPercent float64
	MinFreeMB, HighFreeMB   int64
}

// space is a file system's as df shows it: what is kept for root is neither used nor free.
type space struct{ usedBytes, freeBytes uint64 }

func measure(dir string) (space, error) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(dir, &stat)
	block := uint64(stat.Bsize)
	return space{usedBytes: (stat.Blocks - stat.Bfree) * block, freeBytes: stat.Bavail * block}, err
}

type disk struct {
	dir     string
	marks   Marks
	measure func(dir string) (space, error)
	full    string // The report from when it filled, which stands until it has room.
}

// Disk checks that the file system of dir has room and takes a write.
func Disk(dir string, marks Marks) func(context.Context) string {
	return (&disk{dir: dir, marks: marks, measure: measure}).check
}

func (d *disk) check(context.Context) string {
	now, err := d.measure(d.dir)
	if err != nil {
		return fmt.Sprintf("the disk of %s cannot be measured: %v", d.dir, err)
	}
	if d.judge(now); d.full != "" {
		return d.full
	}
	probe := filepath.Join(d.dir, probeName)
	err = os.WriteFile(probe, []byte{0}, 0o600)
	_ = os.Remove(probe)
	if err != nil {
		return fmt.Sprintf("%s takes no writes: %v", d.dir, errors.Unwrap(err))
	}
	return ""
}

func (d *disk) judge(now space) {
	if now.usedBytes+now.freeBytes == 0 { // Some file systems give no size.
		return
	}
	percent, freeMB := 100*float64(now.usedBytes)/float64(now.usedBytes+now.freeBytes), int64(now.freeBytes>>20)
	switch {
	case percent <= d.marks.LowPercent && freeMB >= d.marks.HighFreeMB:
		d.full = ""
	case d.full != "":
	case percent > d.marks.FullPercent:
		d.full = fmt.Sprintf("the disk of %s reached %g%% full, above the limit of %g%%; free it down to %g%%",
			d.dir, math.Ceil(percent*10)/10, d.marks.FullPercent, d.marks.LowPercent)
	case freeMB < d.marks.MinFreeMB:
		d.full = fmt.Sprintf("the disk of %s fell to %d MB free, below the limit of %d MB; free it up to %d MB",
			d.dir, freeMB, d.marks.MinFreeMB, d.marks.HighFreeMB)
	}
}
