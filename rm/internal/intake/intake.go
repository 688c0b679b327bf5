// Package intake slows the arrival of applications while a manager has more work than it can do. What has been
// accepted is never slowed, so nodes and masters keep being answered.
package intake

import (
	"math"
	"sync"
	"time"

	"github.com/clew/clew/api"
)

const (
	// The manager is busy once calls have waited longWait for the loop, without a break, for lasting.
	// One long wait may be only a snapshot or a garbage collection.
	longWait, lasting = 100 * time.Millisecond, time.Second
	// leastRate is how many applications a second a busy manager takes. The rate doubles with each doubling
	// for which it has not been busy, and after forgetting there is no limit.
	leastRate            = 10
	doubling, forgetting = 8 * time.Second, 80 * time.Second
	// In a cluster of largeCluster nodes, one user never gets more than mostPerUser a second. It has room to start a
	// minute's work for its manager in the seconds before that is seen to be busy.
	largeCluster, mostPerUser = 2000, 50
)

// Gate counts new applications, second by second. Its zero value is open.
type Gate struct {
	mu                sync.Mutex
	slowSince, busyAt time.Time

	second time.Time
	// taken has every user who asked in this second, and how many each was given.
	taken              map[string]int
	total, usersBefore int
}

// Waited tells the gate how long a call waited for the loop.
func (g *Gate) Waited(wait time.Duration, now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case wait < longWait:
		g.slowSince = time.Time{}
	case g.slowSince.IsZero():
		g.slowSince = now
	case now.Sub(g.slowSince) >= lasting:
		g.busyAt = now
	}
}

// Admit counts an application, or refuses it with a retryable error. Those who ask share the rate equally.
func (g *Gate) Admit(user string, nodes int, now time.Time) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now.Sub(g.second) >= time.Second {
		g.second, g.usersBefore, g.taken, g.total = now, len(g.taken), map[string]int{}, 0
	}
	g.taken[user] += 0
	if calm := now.Sub(g.busyAt); calm < forgetting {
		rate := int(leastRate * math.Exp2(calm.Seconds()/doubling.Seconds()))
		// One share is kept for a user who has yet to ask.
		share := max(1, rate/(max(g.usersBefore, len(g.taken))+1))
		if g.taken[user] >= share || g.total >= rate {
			return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE,
				"the manager is overloaded, so it takes %d new applications a second, and %d from one user; try again shortly", rate, share)
		}
	}
	if nodes >= largeCluster && g.taken[user] >= mostPerUser {
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE,
			"a cluster of %d nodes or more takes %d new applications a second from one user; try again shortly", largeCluster, mostPerUser)
	}
	g.taken[user]++
	g.total++
	return nil
}
