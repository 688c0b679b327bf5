package client

import (
	"context"
	"io"
	"net/http"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/rpc"
)

// DescribeLog names the manager's event log, and says where it ends. It is for administrators.
func (c *Client) DescribeLog(ctx context.Context, request *api.DescribeLogRequest) (*api.DescribeLogResponse, error) {
	return call(ctx, c, callTimeout, c.admin.DescribeLog, request)
}

// ReadRecords returns records of the event log as they are stored. It is for administrators.
func (c *Client) ReadRecords(ctx context.Context, request *api.ReadRecordsRequest) (*api.ReadRecordsResponse, error) {
	return call(ctx, c, callTimeout, c.admin.ReadRecords, request)
}

// ListUploads names every upload that the manager keeps. It is for administrators.
func (c *Client) ListUploads(ctx context.Context, request *api.ListUploadsRequest) (*api.ListUploadsResponse, error) {
	return call(ctx, c, scanTimeout, c.admin.ListUploads, request)
}

// Download opens an upload, by its SHA-256. It is for administrators and nodes.
func (c *Client) Download(ctx context.Context, digest string) (content io.ReadCloser, err error) {
	err = rpc.Retry(ctx, c.patience, func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.peer.URL()+"/files/"+digest, http.NoBody)
		if err != nil {
			return err
		}
		response, err := c.peer.Do(request)
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			defer func() { _ = response.Body.Close() }()
			return refusal(response)
		}
		content = response.Body
		return nil
	})
	return content, withRemedy(ctx, err)
}
