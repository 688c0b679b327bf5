package rest

import (
	"errors"
	"fmt"
	"math"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/yarnview"
	"github.com/clew/clew/internal/text"
)

var (
	errNoLog  = &refusal{status: http.StatusNotFound, message: "java.lang.Exception: Cannot find this log on the local disk."}
	errEnough = errors.New("as much has been sent as was asked for")
)

// files lists the logs of the container that the path names, for a caller who may read them.
func (n *node) files(x *exchange) (cluster.ContainerID, []*api.LogFile, error) {
	id, err := x.containerIDOnNode()
	if err != nil {
		return id, nil, err
	}
	if err := n.AdmitTo(x.ctx, x.r.Header, id.Attempt.App); err != nil {
		return id, nil, instead(err, api.ErrorKind_ERROR_KIND_NOT_FOUND, errNoLog)
	}
	files, err := n.ListLogs(id)
	return id, files, instead(err, api.ErrorKind_ERROR_KIND_NOT_FOUND, errNoLog)
}

func modified(file *api.LogFile) string {
	return time.UnixMilli(file.GetModifiedMs()).Format(yarnview.FileLayout)
}

func (n *node) logs(x *exchange) error {
	id, files, err := n.files(x)
	if err != nil {
		return err
	}
	return x.answer("containerLogsInfoes", plain, func(d *document) {
		d.object("containerLogsInfo", func() {
			list(d, "containerLogInfo", files, func(file *api.LogFile) {
				d.text("fileName", file.GetName())
				d.long("fileSize", file.GetSizeBytes())
				d.text("lastModifiedTime", modified(file))
			})
			d.text("logAggregationType", "LOCAL")
			d.text("containerId", id.String())
			d.text("nodeId", string(n.Info().ID))
		})
	})
}

func (n *node) log(x *exchange) error {
	id, files, err := n.files(x)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(files, func(file *api.LogFile) bool { return file.GetName() == x.r.PathValue("file") })
	if at < 0 {
		return errNoLog
	}
	file, kind := files[at], "text/plain;charset=utf-8"
	size, err := x.number("size", math.MaxInt64)
	if err != nil {
		return err
	}
	switch format := x.r.URL.Query().Get("format"); strings.ToLower(format) {
	case "", "text":
	case "octet-stream":
		kind = "application/octet-stream"
		x.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": file.GetName()}))
	default:
		return badRequest("format is %.40q; write text or octet-stream", format)
	}
	x.begin(http.StatusOK, kind)
	title, name := fmt.Sprintf("Container: %s on %s", id, n.Info().ID), text.Line(file.GetName())
	_, _ = fmt.Fprintf(x, "%s\nLogAggregationType: LOCAL\n%s\nLogType:%s\nLogLastModifiedTime:%s\nLogLength:%d\nLogContents:\n",
		title, strings.Repeat("=", len(title)), name, modified(file), file.GetSizeBytes())
	if err := n.copyLog(x, id, file, size); err != nil {
		return err
	}
	end, remark := "End of LogType:"+name, fmt.Sprintf("This log file belongs to a running container (%s) and so may not be complete.", id)
	if container, err := n.Container(id); err != nil || container.Exit != nil {
		remark = ""
	}
	_, err = fmt.Fprintf(x, "%s.%s\n%s\n\n", end, remark, strings.Repeat("*", len(end)+50))
	return err
}

// copyLog sends the first size bytes of a file, or the last if size is negative.
func (n *node) copyLog(x *exchange, id cluster.ContainerID, file *api.LogFile, size int64) error {
	request, left := &api.ReadLogRequest{ContainerId: id.String(), File: file.GetName()}, min(size, file.GetSizeBytes())
	if size < 0 {
		request.Offset = max(size, -file.GetSizeBytes())
		left = -request.GetOffset()
	}
	err := n.ReadLog(x.ctx, request, func(piece *api.ReadLogResponse) error {
		sent, err := x.Write(piece.GetData()[:min(left, int64(len(piece.GetData())))])
		if left -= int64(sent); err == nil && left == 0 {
			return errEnough
		}
		return err
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
