package leader

import (
	"sync"
	"time"
)

// Clock is the wall clock, except that it never goes back. When the wall is behind, after a step or
// under a new leader, it runs at nine tenths of real speed until the wall catches up: a clock that
// stood still would bill nothing and expire nobody.
type Clock struct {
	// Skew, if set, is added to each reading of the wall, so that simulated managers can disagree.
	Skew func() time.Duration

	mu      sync.Mutex
	floorMs int64
	floorAt time.Time
}

// NowMs returns the time in milliseconds since the Unix epoch.
func (c *Clock) NowMs() int64 { return c.atLeast(0) }

func (c *Clock) atLeast(floorMs int64) int64 {
	var skew time.Duration
	if c.Skew != nil {
		skew = c.Skew()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	floorMs = max(floorMs, now.Add(skew).UnixMilli())
	if !c.floorAt.IsZero() {
		if slowed := c.floorMs + now.Sub(c.floorAt).Milliseconds()*9/10; slowed > floorMs {
			return slowed
		}
	}
	c.floorMs, c.floorAt = floorMs, now
	return floorMs
}
