package eventlog

import (
	"bytes"
	"context"
	"sync"
)

const (
	// echoBytes bounds the records that an echo keeps. Each counts echoOverhead on top of its value.
	echoBytes    = 4 << 20
	echoOverhead = 64
)

// Echo splits a store into a side for Writers and a side for a follower, which gets their newest records from memory.
// The follower so reaches every commit that has won, even if the broker left just afterwards. Only what the store
// has acknowledged or served is kept, and the Writers' side always asks the store itself.
func Echo(store Store) (writing, following Store) {
	e := &echo{first: -1}
	return writingSide{store, e}, followingSide{store, e}
}

type writingSide struct {
	Store
	echo *echo
}

func (s writingSide) Append(ctx context.Context, expect Offset, values ...[]byte) (Offset, error) {
	s.echo.keepFrom(expect)
	landed, err := s.Store.Append(ctx, expect, values...)
	if err == nil {
		records := make([]Record, len(values))
		for i, value := range values {
			records[i] = Record{Offset: landed + Offset(i), Value: value, AsExpected: landed == expect}
		}
		s.echo.keep(records)
	}
	return landed, err
}

// Read is how a Writer learns of its win when its append was not acknowledged, or not the first.
func (s writingSide) Read(ctx context.Context, from Offset, maxBytes int) ([]Record, error) {
	records, err := s.Store.Read(ctx, from, maxBytes)
	if err == nil {
		s.echo.keep(records)
	}
	return records, err
}

type followingSide struct {
	Store
	echo *echo
}

func (s followingSide) Read(ctx context.Context, from Offset, maxBytes int) ([]Record, error) {
	if records := s.echo.recall(from, maxBytes); records != nil {
		return records, nil
	}
	return s.Store.Read(ctx, from, maxBytes)
}

func (s followingSide) Wait(ctx context.Context, from Offset) error {
	if s.echo.recall(from, 1) != nil {
		return nil
	}
	return s.Store.Wait(ctx, from)
}

type echo struct {
	mu      sync.Mutex
	first   Offset   // Of records[0], or of the first to be kept. It is -1 until an Append.
	records []Record // Of consecutive offsets.
	size    int
}

func (e *echo) end() Offset { return e.first + Offset(len(e.records)) }

// keepFrom starts afresh unless the offset continues what is kept.
func (e *echo) keepFrom(offset Offset) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if offset < e.first || offset > e.end() {
		e.first, e.records, e.size = offset, nil, 0
	}
}

func (e *echo) keep(records []Record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, record := range records {
		if record.Offset == e.end() {
			record.Value = bytes.Clone(record.Value)
			e.records, e.size = append(e.records, record), e.size+len(record.Value)+echoOverhead
		}
	}
	for e.size > echoBytes {
		e.size -= len(e.records[0].Value) + echoOverhead
		e.records[0], e.records, e.first = Record{}, e.records[1:], e.first+1
	}
}

// recall returns nil if the offset is not kept.
func (e *echo) recall(from Offset, maxBytes int) (records []Record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if from < e.first || from >= e.end() {
		return nil
	}
	for _, record := range e.records[from-e.first:] {
		record.Value = bytes.Clone(record.Value)
		records = append(records, record)
		if maxBytes -= len(record.Value); maxBytes <= 0 {
			break
		}
	}
	return records
}
