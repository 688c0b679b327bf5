package task

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/am/mapreduce/internal/sorter"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const (
	// frameworkGroup and most names in it are Hadoop's, since scripts search the command's output for them.
	frameworkGroup = "Map-Reduce Framework"
	// Hadoop cuts names at the same lengths.
	maxGroupBytes, maxNameBytes, maxStatusBytes = 128, 64, 512
	// countBatch is how many records pass between two takings of the lock.
	countBatch = 1 << 12
)

type counterName struct{ group, name string }

// status is what a task has to report. It is safe for concurrent use.
type status struct {
	mu       sync.Mutex
	words    string
	progress func() float32
	counters map[counterName]int64
}

func newStatus() *status {
	return &status{counters: map[counterName]int64{}, progress: func() float32 { return 0 }}
}

// enter starts a step. Progress is called on another goroutine.
func (s *status) enter(words string, progress func() float32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.words, s.progress = text.Cut(words, maxStatusBytes), progress
}

func (s *status) add(name string, amount int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counters[counterName{frameworkGroup, name}] += amount
}

// counting counts the records that pass.
func (s *status) counting(name string, records sorter.Records) sorter.Records {
	return func(emit sorter.Emit) error {
		var count int64
		defer func() { s.add(name, count) }()
		return records(func(key, value []byte) error {
			if count++; count == countBatch {
				s.add(name, count)
				count = 0
			}
			return emit(key, value)
		})
	}
}

// obey takes what follows "reporter:" on a program's standard error, and reports whether it understood.
func (s *status) obey(order string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kind, rest, _ := strings.Cut(order, ":")
	if rest = strings.TrimSpace(rest); kind == "status" {
		s.words = text.Cut(rest, maxStatusBytes)
		return true, nil
	}
	parts := strings.Split(rest, ",")
	amount, err := strconv.ParseInt(parts[len(parts)-1], 10, 64)
	if understood := kind == "counter" && len(parts) == 3 && err == nil; !understood {
		return false, nil
	}
	name := counterName{clip(parts[0], maxGroupBytes), clip(parts[1], maxNameBytes)}
	if _, known := s.counters[name]; !known && len(s.counters) >= job.MaxCounters {
		return true, fmt.Errorf("a job has at most %d counters, and %q is one more; count such things in the output", job.MaxCounters, name.name)
	}
	s.counters[name] += amount
	return true, nil
}

func clip(name string, limit int) string {
	return strings.ToValidUTF8(name[:min(len(name), limit)], "?")
}

func (s *status) report() *api.TaskReport {
	s.mu.Lock()
	defer s.mu.Unlock()
	report := &api.TaskReport{Progress: s.progress(), Status: s.words}
	for name, value := range s.counters {
		report.Counters = append(report.Counters, &api.Counter{Group: name.group, Name: name.name, Value: value})
	}
	return report
}

func share(done, all int64) float32 { return min(1, float32(done)/float32(max(1, all))) }
