package server

import (
	"context"
	"errors"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
)

const (
	// maxRecordsBytes is the most that the manager's own readers ask of the log at once.
	maxRecordsBytes = 128 << 10
	// recordsWait, with the read that follows it, fits in a client's time-out.
	recordsWait = 3 * time.Second
)

func (s adminService) DescribeLog(ctx context.Context, _ *connect.Request[api.DescribeLogRequest]) (*connect.Response[api.DescribeLogResponse], error) {
	if _, _, err := s.administrator(ctx, "read the whole log"); err != nil {
		return nil, err
	}
	end, err := s.Log.End(ctx)
	name := strings.ToValidUTF8(s.Log.String(), "?")
	return respond(&api.DescribeLogResponse{Name: name, Shared: s.Log.Shared(), EndOffset: int64(end)}, logUnavailable(err))
}

// ReadRecords judges nothing: an auditor must not have to trust the manager.
func (s adminService) ReadRecords(ctx context.Context, request *connect.Request[api.ReadRecordsRequest]) (*connect.Response[api.ReadRecordsResponse], error) {
	if _, _, err := s.administrator(ctx, "read the whole log"); err != nil {
		return nil, err
	}
	from := eventlog.Offset(request.Msg.GetOffset())
	if request.Msg.GetWait() {
		brief, cancel := context.WithTimeout(ctx, recordsWait)
		_ = s.Log.Wait(brief, from) // The read meets any failure again.
		cancel()
	}
	records, err := s.Log.Read(ctx, from, int(min(max(request.Msg.GetMaxBytes(), 1), maxRecordsBytes)))
	if damage, ok := errors.AsType[*eventlog.DamagedError](err); ok {
		return respond(&api.ReadRecordsResponse{Damage: strings.ToValidUTF8(damage.Reason, "?")}, nil)
	} else if errors.Is(err, eventlog.ErrAhead) {
		return respond(&api.ReadRecordsResponse{Ahead: true}, nil)
	}
	response := &api.ReadRecordsResponse{}
	for _, record := range records {
		response.Records = append(response.Records, &api.Record{Offset: int64(record.Offset), Value: record.Value, AsExpected: record.AsExpected})
	}
	return respond(response, logUnavailable(err))
}

func logUnavailable(err error) error {
	if err == nil {
		return nil
	}
	return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the manager cannot read its log: %v", err)
}

func (s adminService) ListUploads(ctx context.Context, _ *connect.Request[api.ListUploadsRequest]) (*connect.Response[api.ListUploadsResponse], error) {
	if _, _, err := s.administrator(ctx, "list the uploads"); err != nil {
		return nil, err
	}
	digests, err := s.Uploads.List(ctx)
	response := &api.ListUploadsResponse{}
	for _, digest := range digests {
		response.Digests = append(response.Digests, string(digest))
	}
	return respond(response, err)
}
