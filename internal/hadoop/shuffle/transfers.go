package shuffle

import (
	"sync"

	"github.com/clew/clew/internal/cluster"
)

// maxTransfers bounds the files and buffers in use. Further requests are told to come back.
const maxTransfers = 1024

// transfers counts those in progress. An application gets another only while it has fewer than are
// free, so its stalled reducers leave room for other jobs'.
type transfers struct {
	mu  sync.Mutex
	all int
	of  map[cluster.AppID]int
}

func (t *transfers) begin(app cluster.AppID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.of[app] >= maxTransfers-t.all {
		return false
	}
	t.all++
	t.of[app]++
	return true
}

func (t *transfers) end(app cluster.AppID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all--
	if t.of[app]--; t.of[app] == 0 {
		delete(t.of, app)
	}
}
