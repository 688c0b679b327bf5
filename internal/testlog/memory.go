package testlog

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/clew/clew/eventlog"
)

// Memory is a store for tests that write many histories, and cannot wait for a disk at each commit.
type Memory struct {
	// RecordsRead counts the records that Read has returned.
	RecordsRead atomic.Int64

	mu      sync.Mutex
	records []eventlog.Record
	fault   error
	changed chan struct{}
}

// NewMemory returns an empty store.
func NewMemory() *Memory { return &Memory{changed: make(chan struct{})} }

// Fail makes every call return an error, until it is given nil.
func (m *Memory) Fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = err
	m.announce()
}

func (m *Memory) announce() {
	close(m.changed)
	m.changed = make(chan struct{})
}

func (m *Memory) String() string { return "the log in memory" }
func (m *Memory) Shared() bool   { return false }

func (m *Memory) Close() error {
	m.Fail(eventlog.ErrClosed)
	return nil
}

func (m *Memory) Append(_ context.Context, expect eventlog.Offset, values ...[]byte) (eventlog.Offset, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fault != nil {
		return 0, m.fault
	}
	first := eventlog.Offset(len(m.records))
	for i, value := range values {
		m.records = append(m.records, eventlog.Record{Offset: first + eventlog.Offset(i), Value: bytes.Clone(value), AsExpected: first == expect})
	}
	m.announce()
	return first, nil
}

func (m *Memory) Read(_ context.Context, from eventlog.Offset, maxBytes int) (records []eventlog.Record, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fault != nil {
		return nil, m.fault
	}
	if from < 0 || int(from) > len(m.records) {
		return nil, fmt.Errorf("offset %d is %w in %s", from, eventlog.ErrAhead, m)
	}
	for _, record := range m.records[from:] {
		record.Value = bytes.Clone(record.Value)
		records = append(records, record)
		if maxBytes -= len(record.Value); maxBytes <= 0 {
			break
		}
	}
	m.RecordsRead.Add(int64(len(records)))
	return records, nil
}

func (m *Memory) End(context.Context) (eventlog.Offset, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return eventlog.Offset(len(m.records)), m.fault
}

func (m *Memory) Wait(ctx context.Context, from eventlog.Offset) error {
	for {
		m.mu.Lock()
		end, fault, changed := eventlog.Offset(len(m.records)), m.fault, m.changed
		m.mu.Unlock()
		if fault != nil || end != from {
			return fault
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
