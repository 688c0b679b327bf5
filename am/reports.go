package am

import (
	"context"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// maxReportBytes bounds what the master holds for one task.
const maxReportBytes = 256 << 10

type taskService struct{ *Master }

func (s taskService) ReportProgress(ctx context.Context, r *connect.Request[api.ReportProgressRequest]) (*connect.Response[api.ReportProgressResponse], error) {
	if CallerOf(ctx).Role != RoleTask {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "only the application's tasks report progress")
	}
	report := r.Msg.GetReport()
	if report == nil {
		report = &api.TaskReport{}
	}
	if size := proto.Size(report); size > maxReportBytes {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the report takes %d bytes, and the limit is %d; use fewer counters", size, maxReportBytes)
	}
	report.Progress = share(float64(report.GetProgress()))
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.containers[r.Msg.GetContainerId()]
	if c == nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "the master has no running container %.100q, so its task must exit", r.Msg.GetContainerId())
	}
	if c.report == nil {
		s.inbox.reported = append(s.inbox.reported, c)
	}
	c.report = report
	s.inbox.arrived.raise()
	return connect.NewResponse(&api.ReportProgressResponse{}), nil
}

func (c *container) takeReport() Progress {
	progress := Progress{ContainerID: c.id(), Task: c.task, Report: c.report}
	c.report = nil
	return progress
}

// share brings a number into the range from 0 to 1.
func share(number float64) float32 {
	if !(number > 0) { // NaN too.
		return 0
	}
	return float32(min(number, 1))
}
