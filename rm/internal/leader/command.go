package leader

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
)

// command is one call on its way through the loop.
type command struct {
	// request identifies the command, should it break an invariant.
	request proto.Message
	// decide runs on the loop. If it has no answer yet, the command listens, and check runs whenever
	// its subject changes.
	decide, check func(*core.Core) (answered bool, err error)
	subject       Subject
	reply         chan error
}

// Subject is the node or the application whose news a call waits for. Only its newest call listens.
type Subject struct {
	Node cluster.NodeID
	App  cluster.AppID
}

// Do runs a decision on the loop, and returns its reply once all that it did or saw is durable.
// After a retryable error the decision may or may not take effect.
func Do[R any](ctx context.Context, t *Term, request proto.Message, decide func(*core.Core) (R, error)) (R, error) {
	var response, none R
	cmd := &command{request: request, reply: make(chan error, 1), decide: func(c *core.Core) (_ bool, err error) {
		response, err = decide(c)
		return true, err
	}}
	if _, err := t.send(ctx, cmd, nil); err != nil {
		return none, err
	}
	return response, nil
}

// Listening describes a call that waits until there is something to hear.
type Listening[R any] struct {
	Subject  Subject
	Patience time.Duration
	// First runs when the call arrives, and Again whenever its subject has changed.
	First, Again func(*core.Core) (R, error)
	Empty        func(R) bool
}

// Listen is Do for a call that waits. When its patience ends, heard is false.
func Listen[R any](ctx context.Context, t *Term, request proto.Message, call Listening[R]) (_ R, heard bool, _ error) {
	var response, none R
	adapt := func(step func(*core.Core) (R, error)) func(*core.Core) (bool, error) {
		return func(c *core.Core) (_ bool, err error) {
			response, err = step(c)
			return err != nil || !call.Empty(response), err
		}
	}
	timer := time.NewTimer(call.Patience)
	defer timer.Stop()
	cmd := &command{request: request, reply: make(chan error, 1), subject: call.Subject, decide: adapt(call.First), check: adapt(call.Again)}
	if heard, err := t.send(ctx, cmd, timer.C); !heard || err != nil {
		return none, false, err
	}
	return response, true, nil
}

func (t *Term) send(ctx context.Context, cmd *command, timeout <-chan time.Time) (answered bool, _ error) {
	select {
	case t.commands <- cmd:
	default:
		return false, api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the manager has %d calls waiting; try again shortly", cap(t.commands))
	}
	select {
	case err := <-cmd.reply:
		return true, err
	case <-timeout:
		return false, nil
	case <-ctx.Done():
		return false, ctx.Err()
	case <-t.ended:
		select {
		case err := <-cmd.reply:
			return true, err
		default:
			return false, errStoppedLeading()
		}
	}
}

func errStoppedLeading() error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_LEADER, "the manager has stopped leading; try again")
}
