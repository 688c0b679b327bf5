package core

import "github.com/clew/clew/internal/cluster"

// maxDelayMs is how much longer than the last a report's journey may take. A bill can be that much too long.
const maxDelayMs = 1000

// lag is how far a node's clock was behind this manager's when a report arrived: the difference of the two
// clocks, and the journey.
type lag struct {
	believedMs, refusedMs int64
	believed, refused     bool
}

// timely reports whether a report came about as fast as the last. It says how long ago things happened, so one
// that a partition held up would be billed for the partition.
//
// A clock that has moved looks the same, once. Two reports in a row then agree, which copies that were held
// up together do not: they were sent a time-out apart. A node's first report to a leader is checked so too.
func (c *Core) timely(node cluster.NodeID, sentMs int64) bool {
	known, lagMs := c.liveness.lags[node], c.now-sentMs
	if known.believed && lagMs-known.believedMs <= maxDelayMs || known.refused && max(lagMs-known.refusedMs, known.refusedMs-lagMs) <= maxDelayMs {
		c.liveness.lags[node] = lag{believed: true, believedMs: lagMs}
		return true
	}
	known.refused, known.refusedMs = true, lagMs
	c.liveness.lags[node] = known
	return false
}
