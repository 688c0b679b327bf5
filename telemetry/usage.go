package telemetry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/big"
	"os"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/projections"
)

const (
	usageFile    = "usage-counters.json"
	usageVersion = 1
)

// payer labels one series of each usage counter.
type payer struct {
	Queue string `json:"queue"`
	User  string `json:"user"`
}

// No queue's path is "other", so no real payer is taken for this one.
var otherPayers = payer{labelOther, labelOther}

// amounts are in seconds, in the order of usage.counters.
type amounts [6]float64

func amountsOf(total projections.Total) (out amounts) {
	for i, ms := range [...]*big.Int{total.MbMs, total.VcoreMs, total.UsedMbMs, total.UsedVcoreMs, total.PreemptedMbMs, total.PreemptedVcoreMs} {
		value, _ := ms.Float64()
		out[i] = value / 1000
	}
	return out
}

// usage turns the projections' totals into counters. A total can fall, when a node reports an exit
// late, and Prometheus would take that for a reset and count all of history again. So each counter
// stays at the highest value that it has shown, which is on disk before it is shown.
type usage struct {
	counters    [len(amounts{})]metric.Float64Observable
	projections *projections.Projections
	path        string
	logger      *slog.Logger

	mu       sync.Mutex
	cluster  int64
	shown    map[payer]amounts // Nil until the file has been read.
	first    map[payer]bool    // Nil until there are more than maxUsagePairs.
	failures throttle
}

func newUsage(in *instruments, p *projections.Projections, path string, logger *slog.Logger) *usage {
	return &usage{projections: p, path: path, logger: logger, counters: [...]metric.Float64Observable{
		in.total("clew.usage.memory_mb_seconds", "Memory granted, with running containers counted up to now."),
		in.total("clew.usage.vcore_seconds", "Vcores granted, with running containers counted up to now."),
		in.total("clew.usage.used_memory_mb_seconds", "Peak memory times run time, of containers that have ended."),
		in.total("clew.usage.used_vcore_seconds", "CPU time of containers that have ended."),
		in.total("clew.usage.preempted_memory_mb_seconds", "Granted memory that preemption threw away."),
		in.total("clew.usage.preempted_vcore_seconds", "Granted vcores that preemption threw away."),
	}}
}

func (u *usage) observe(o metric.Observer) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if err := u.advance(time.Now().UnixMilli()); err != nil {
		return // The projections are being rebuilt, and a gap is better than a wrong value.
	}
	for who, values := range u.shown {
		labels := metric.WithAttributes(attribute.String("queue", who.Queue), attribute.String("user", who.User))
		for i, counter := range u.counters {
			o.ObserveFloat64(counter, values[i], labels)
		}
	}
}

// advance raises what is shown to the totals at a time.
func (u *usage) advance(nowMs int64) error {
	totals, err := u.billed(nowMs)
	if err != nil {
		return err
	}
	if u.shown == nil {
		u.projections.View(func(state *cluster.State) { u.cluster = state.Cluster.GetTimestampMs() })
		u.load()
	}
	if len(totals) > maxUsagePairs && u.first == nil {
		if u.first, err = u.firstPayers(nowMs); err != nil {
			return err
		}
	}
	folded := map[payer]amounts{}
	for _, total := range totals {
		who := payer{total.Queue, total.User}
		if _, known := u.shown[who]; !known && u.first != nil && !u.first[who] {
			who = otherPayers
		}
		sum := folded[who]
		for i, value := range amountsOf(total) {
			sum[i] += value
		}
		folded[who] = sum
	}
	changed := false
	for who, values := range folded {
		before, known := u.shown[who]
		for i := range values {
			values[i] = max(values[i], before[i])
		}
		u.shown[who], changed = values, changed || !known || values != before
	}
	if changed {
		u.save()
	}
	return nil
}

// billed returns the totals that are above 0 at a time. Their number only grows with the time.
func (u *usage) billed(atMs int64) ([]projections.Total, error) {
	totals, err := u.projections.Totals(atMs)
	return slices.DeleteFunc(totals, func(total projections.Total) bool { return total.MbMs.Sign() == 0 }), err
}

// firstPayers finds those who had been billed at the last moment when there were few enough. That
// follows from the log, so a new leader folds the same payers as the old one did.
func (u *usage) firstPayers(nowMs int64) (map[payer]bool, error) {
	first := map[payer]bool{}
	for few, many := u.cluster-1, nowMs; many-few > 1; {
		middle := few + (many-few)/2
		totals, err := u.billed(middle)
		if err != nil {
			return nil, err
		}
		if len(totals) > maxUsagePairs {
			many = middle
			continue
		}
		few = middle
		for _, total := range totals {
			first[payer{total.Queue, total.User}] = true
		}
	}
	return first, nil
}

type storedUsage struct {
	Version int           `json:"version"`
	Cluster int64         `json:"cluster"`
	Payers  []storedPayer `json:"payers"`
}

type storedPayer struct {
	payer
	Seconds amounts `json:"seconds"`
}

func (u *usage) load() {
	u.shown = map[payer]amounts{}
	var stored storedUsage
	content, err := os.ReadFile(u.path)
	if err == nil {
		err = json.Unmarshal(content, &stored)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return
	case err == nil && (stored.Version != usageVersion || stored.Cluster != u.cluster):
		err = fmt.Errorf("it has version %d and is of cluster %d", stored.Version, stored.Cluster)
	}
	if err != nil {
		u.logger.Warn("the usage counters' last values are of no use, so they go on from the log alone", "file", u.path, "error", err)
		return
	}
	for _, row := range stored.Payers {
		u.shown[row.payer] = row.Seconds
	}
}

func (u *usage) save() {
	stored := storedUsage{Version: usageVersion, Cluster: u.cluster}
	for who, values := range u.shown {
		stored.Payers = append(stored.Payers, storedPayer{who, values})
	}
	content, err := json.Marshal(stored)
	if err == nil {
		err = replaceFile(u.path, content)
	}
	if err != nil && u.failures.due() {
		u.logger.Warn("the usage counters' last values cannot be saved, so a restart may show a small fall", "error", err)
	}
}
