// Package remotelog is a read-only eventlog.Store over a running manager, which holds the lock on an
// embedded log and the credentials for a topic. Records arrive as they are stored, so the commit
// rule and the hashes are checked on this side. The caller must be an administrator.
package remotelog

import (
	"context"
	"fmt"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
)

// Manager is the part of client.Client that a Store needs.
type Manager interface {
	DescribeLog(context.Context, *api.DescribeLogRequest) (*api.DescribeLogResponse, error)
	ReadRecords(context.Context, *api.ReadRecordsRequest) (*api.ReadRecordsResponse, error)
}

type store struct {
	manager Manager
	name    string
	shared  bool
	life    context.Context // Ends at Close.
	close   context.CancelFunc
}

// Open asks the manager which log it has. Closing the Store leaves the manager's client open.
func Open(ctx context.Context, manager Manager) (eventlog.Store, error) {
	log, err := manager.DescribeLog(ctx, &api.DescribeLogRequest{})
	if err != nil {
		return nil, err
	}
	s := &store{manager: manager, name: "the manager's " + log.GetName(), shared: log.GetShared()}
	s.life, s.close = context.WithCancel(context.Background())
	return s, nil
}

func (s *store) String() string { return s.name }
func (s *store) Shared() bool   { return s.shared }

func (s *store) Close() error {
	s.close()
	return nil
}

func (s *store) Append(context.Context, eventlog.Offset, ...[]byte) (eventlog.Offset, error) {
	return 0, fmt.Errorf("%w: %s", eventlog.ErrReadOnly, s)
}

func (s *store) End(ctx context.Context) (eventlog.Offset, error) {
	log, err := call(ctx, s, s.manager.DescribeLog, &api.DescribeLogRequest{})
	return eventlog.Offset(log.GetEndOffset()), err
}

func (s *store) Read(ctx context.Context, from eventlog.Offset, maxBytes int) ([]eventlog.Record, error) {
	response, err := call(ctx, s, s.manager.ReadRecords, &api.ReadRecordsRequest{Offset: int64(from), MaxBytes: int32(min(maxBytes, 1<<30))})
	switch {
	case err != nil:
		return nil, err
	case response.GetAhead():
		return nil, fmt.Errorf("offset %d is %w in %s", from, eventlog.ErrAhead, s)
	case response.GetDamage() != "":
		return nil, &eventlog.DamagedError{Log: s.name, Offset: from, Reason: response.GetDamage()}
	}
	var records []eventlog.Record
	for _, record := range response.GetRecords() {
		records = append(records, eventlog.Record{Offset: eventlog.Offset(record.GetOffset()), Value: record.GetValue(), AsExpected: record.GetAsExpected()})
	}
	return records, nil
}

func (s *store) Wait(ctx context.Context, from eventlog.Offset) error {
	for {
		response, err := call(ctx, s, s.manager.ReadRecords, &api.ReadRecordsRequest{Offset: int64(from), Wait: true})
		if err != nil || len(response.GetRecords()) > 0 || response.GetAhead() || response.GetDamage() != "" {
			return err
		}
	}
}

// call makes a request that Close interrupts.
func call[Request, Response any](ctx context.Context, s *store, method func(context.Context, *Request) (*Response, error), request *Request) (*Response, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	response, err := method(ctx, request)
	if s.life.Err() != nil {
		return nil, eventlog.ErrClosed
	}
	return response, err
}
