// Package uptime marks moments so that their age survives a restart of the
// process and a step of the wall clock. Bills are computed from these ages.
package uptime

import (
	"os"
	"strings"
	"sync"
	"time"

	"github.com/clew/clew/nm/internal/kernel"
)

// Instant is a moment on this machine. It is stored, so fields are only ever added.
type Instant struct {
	Boot      string        // The kernel's id for the boot.
	SinceBoot time.Duration // Comparable only within one boot.
	UnixNano  int64         // Used across a reboot.
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// Now returns the present moment.
func Now() Instant {
	return Instant{Boot: bootID(), SinceBoot: kernel.SinceBoot(), UnixNano: time.Now().UnixNano()}
}

// Booted returns the moment at which the machine started.
func Booted() Instant {
	now := Now()
	return Instant{Boot: now.Boot, UnixNano: now.UnixNano - int64(now.SinceBoot)}
}

// IsZero reports whether i was never set.
func (i Instant) IsZero() bool { return i == Instant{} }

// ThisBoot reports whether the machine has stayed up since i.
func (i Instant) ThisBoot() bool { return i.Boot == bootID() }

// Since returns how long before i the earlier moment was. It is never negative.
func (i Instant) Since(earlier Instant) time.Duration {
	if i.Boot == earlier.Boot {
		return max(0, i.SinceBoot-earlier.SinceBoot)
	}
	return max(0, time.Duration(i.UnixNano-earlier.UnixNano))
}
