package sim

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/testlog"
)

// allowance is how long the work may take once faults stop: enough for every time-out in turn, and then every task.
const allowance = 10 * time.Minute

// simulate runs a seed until its work has ended or something fails.
func simulate(t *testing.T, seed uint64, tracing bool) (w *world) {
	policies() // Its files are read outside the bubble.
	synctest.Test(t, func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, seed) // For the key, the seals and the writers' ids.
		w = &world{
			random: rand.New(rand.NewPCG(seed, 0)), key: auth.NewKey(), began: time.Now(),
			poke: make(chan struct{}, 1), seen: map[sight]int{}, tracing: tracing,
		}
		w.broker = &broker{w: w, host: newHost("the log"), topic: topic{testlog.NewMemory()}}
		w.audit = newAudit(w)
		defer func() {
			if value := recover(); value != nil {
				w.fail("panic", "%v\n%s", value, debug.Stack())
			}
			w.tracing, w.lasted = false, w.now()
			for _, m := range w.managers {
				m.crash()
			}
		}()
		w.populate()
		w.after(w.storm+allowance, func() { w.fail(progress, "%s after the last fault, %s", allowance, w.unfinished()) })
		w.drive(func() bool { return w.calm && len(w.audit.state.Apps) == 0 && w.unfinished() == "" })
		w.checkOutcomes()
	})
	return w
}

// unfinished names some work that has not ended, or is empty.
func (w *world) unfinished() string {
	for _, j := range w.jobs {
		if facts := w.audit.apps[j.id]; !j.submitted || facts == nil || !facts.closed {
			return "this job has not closed: " + j.id
		}
	}
	for _, n := range w.nodes {
		if d := n.daemon; d == nil || !d.registered || d.sending || len(d.pending) > 0 || len(d.live()) > 0 {
			return "this node is not idle: " + n.id
		}
	}
	for id, n := range w.audit.state.Nodes {
		if len(n.Record.GetCleanups()) > 0 {
			return "this node has folders to remove: " + string(id)
		}
	}
	return ""
}

func (w *world) checkOutcomes() {
	if w.failure != nil {
		return
	}
	for _, j := range w.jobs {
		if record := w.audit.apps[j.id].record; !j.killed && record.GetFinalStatus() != api.FinalStatus_FINAL_STATUS_SUCCEEDED {
			w.fail(progress, "%s ended as %s: %s", j.id, record.GetFinalStatus(), record.GetDiagnostics())
		}
	}
}

// logHash covers every record, the losers too.
func (w *world) logHash() string {
	hash := sha256.New()
	for _, record := range w.broker.records {
		hash.Write(record.Value)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// story is the history, with ids made short.
func (w *world) story(lastLines int) string {
	lines := w.history
	if len(lines) > lastLines {
		lines = append([]string{lines[0], fmt.Sprintf("     ... %d lines", len(lines)-lastLines-1)}, lines[len(lines)-lastLines:]...)
	}
	return strings.ReplaceAll(strings.Join(lines, "\n"), fmt.Sprint("_", w.audit.state.Cluster.GetTimestampMs()), "")
}
