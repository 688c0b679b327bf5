package client

import (
	"context"
	"errors"
	"io"
	"iter"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/rpc"
)

// Events yields the matching events, a commit at a time. Once a manager has answered, the stream
// goes on across restarts and failovers with no gap and no repeat. An error is the last item.
func (c *Client) Events(ctx context.Context, request *api.StreamEventsRequest) iter.Seq2[*api.StreamEventsResponse, error] {
	return func(yield func(*api.StreamEventsResponse, error) bool) {
		rest := &api.StreamEventsRequest{}
		proto.Merge(rest, request)
		err := stream(ctx, c, c.service.StreamEvents, rest, func(commit *api.StreamEventsResponse) bool {
			rest.AfterSlot = commit.GetSlot()
			return len(commit.GetEvents()) == 0 || yield(commit, nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// ReadLog copies one of a container's logs to w. If the stream breaks, it goes on where it stopped.
func (c *Client) ReadLog(ctx context.Context, request *api.ReadLogRequest, w io.Writer) error {
	rest := &api.ReadLogRequest{}
	proto.Merge(rest, request)
	var writeErr error
	err := stream(ctx, c, c.service.ReadLog, rest, func(piece *api.ReadLogResponse) bool {
		rest.Offset = piece.GetNextOffset()
		_, writeErr = w.Write(piece.GetData())
		return writeErr == nil
	})
	if writeErr != nil {
		return writeErr
	}
	return err
}

// stream passes each message to take, until that returns false. After a retryable error it sends
// request again, which take has meanwhile moved on.
func stream[Request, Response any](ctx context.Context, c *Client,
	open func(context.Context, *connect.Request[Request]) (*connect.ServerStreamForClient[Response], error),
	request *Request, take func(*Response) bool,
) error {
	errBroke := errors.New("the stream broke after a message") // Not retryable, so patience starts afresh.
	for patience := c.patience; ; patience = c.streamPatience {
		err := rpc.Retry(ctx, patience, func() error {
			try, cancel := context.WithCancel(ctx)
			defer cancel()
			messages, err := open(try, connect.NewRequest(request))
			if err != nil {
				return rpc.FromWire(ctx, err)
			}
			defer func() {
				cancel() // Close would wait for the end of a stream that is followed.
				_ = messages.Close()
			}()
			heard := false
			for messages.Receive() {
				if heard = true; !take(messages.Msg()) {
					return nil
				}
			}
			if err = rpc.FromWire(ctx, messages.Err()); heard && api.Retryable(err) {
				return errBroke
			}
			return err
		})
		if !errors.Is(err, errBroke) {
			return withRemedy(ctx, err)
		}
	}
}
