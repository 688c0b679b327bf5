package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/rpc"
)

// quietBeginning is how long a followed stream with nothing to say must stay open to count as begun.
// A connection that cannot be made fails sooner.
const quietBeginning = 2500 * time.Millisecond

// Events yields the matching events, a commit at a time. Once a manager has answered, the stream
// goes on across restarts and failovers with no gap and no repeat. An error is the last item.
func (c *Client) Events(ctx context.Context, request *api.StreamEventsRequest) iter.Seq2[*api.StreamEventsResponse, error] {
	return func(yield func(*api.StreamEventsResponse, error) bool) {
		rest := &api.StreamEventsRequest{}
		proto.Merge(rest, request)
		err := stream(ctx, c, c.service.StreamEvents, rest, rest.GetFollow(), func(commit *api.StreamEventsResponse) bool {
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
	err := stream(ctx, c, c.service.ReadLog, rest, rest.GetFollow(), func(piece *api.ReadLogResponse) bool {
		rest.Offset = piece.GetNextOffset()
		_, writeErr = w.Write(piece.GetData())
		return writeErr == nil
	})
	if writeErr != nil {
		return writeErr
	}
	return err
}

// errInterrupted is not retryable, so that it ends one wait for a manager and a long one begins.
var errInterrupted = errors.New("the stream was interrupted")

// stream passes each message to take, until that returns false. After a retryable error it sends
// request again, which take has meanwhile moved on.
func stream[Request, Response any](ctx context.Context, c *Client,
	open func(context.Context, *connect.Request[Request]) (*connect.ServerStreamForClient[Response], error),
	request *Request, follow bool, take func(*Response) bool,
) error {
	if err := rpc.CheckText(request); err != nil {
		return err
	}
	for patience, first := c.patience, true; ; patience, first = c.streamPatience, false {
		err := rpc.Retry(ctx, patience, func() error {
			opened, moveOn := time.Now(), c.peer.Mark()
			heard, raw := streamOnce(ctx, open, request, take)
			err := rpc.FromWire(ctx, raw)
			if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_LEADER {
				moveOn()
			}
			begun := heard || follow && time.Since(opened) > quietBeginning
			managerWentAway := first && c.answered.Load() && !connect.IsWireError(raw)
			if api.Retryable(err) && (begun || managerWentAway) {
				return errInterrupted
			}
			return err
		})
		if !errors.Is(err, errInterrupted) {
			return withRemedy(ctx, err)
		}
	}
}

func streamOnce[Request, Response any](ctx context.Context,
	open func(context.Context, *connect.Request[Request]) (*connect.ServerStreamForClient[Response], error),
	request *Request, take func(*Response) bool,
) (heard bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	messages, err := open(ctx, connect.NewRequest(request))
	if err != nil {
		return false, err
	}
	defer func() {
		cancel() // Close would wait for the end of a stream that is followed.
		_ = messages.Close()
	}()
	for messages.Receive() {
		if heard = true; !take(messages.Msg()) {
			return true, nil
		}
	}
	return heard, messages.Err()
}
