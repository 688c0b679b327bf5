package am

import (
	"context"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
)

// Event is a Granted, an Ended, a Preemption, a Progress or a Posted. Later releases may add kinds:
// ignore those that you do not know.
type Event interface{ event() }

// Granted is a container that the master must Launch or Release before the grant expires.
type Granted struct {
	Grant *api.Grant
}

// Ended is the end of a container, launched or not.
type Ended struct {
	ContainerID string
	NodeID      string
	// Task is the name that its launch gave, or empty.
	Task string
	Exit *api.Exit
	// LaunchErr is set if its node refused the launch or gave no answer, so that it was released.
	// Its kind is INVALID if no node would take that spec.
	LaunchErr error
}

// Succeeded reports whether the process exited with code 0.
func (e Ended) Succeeded() bool {
	return e.Exit.GetReason() == api.ExitReason_EXIT_REASON_EXITED && e.Exit.GetCode() == 0
}

// Failed reports whether the container failed by its own fault. One that neither succeeded nor
// failed was preempted, lost, stopped, never launched or ended unseen.
func (e Ended) Failed() bool { return cluster.Failed(e.Exit) }

// NeverRan reports whether its node refused the launch, or could not get its files or its program.
func (e Ended) NeverRan() bool {
	return e.LaunchErr != nil || e.Exit.GetReason() == api.ExitReason_EXIT_REASON_LAUNCH_FAILED
}

// Preemption warns that a container will be killed, or takes the warning back.
type Preemption struct {
	ContainerID string
	Deadline    time.Time
	Cancelled   bool
}

// Progress is the newest report of a running task. Its last comes before its container's Ended.
type Progress struct {
	ContainerID string
	Task        string
	Report      *api.TaskReport
}

// Posted carries a value from Post.
type Posted struct {
	Value any
}

// Post makes Next return a value. It lets timers and handlers hand work to the master's one loop.
func (m *Master) Post(value any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inbox.posted = append(m.inbox.posted, Posted{Value: value})
	m.inbox.arrived.raise()
}

func (Progress) event()   {}
func (Posted) event()     {}
func (Granted) event()    {}
func (Ended) event()      {}
func (Preemption) event() {}

// inbox holds what Next has yet to return. It is no longer than a few notices for each container
// that was asked for.
type inbox struct {
	notices  []*api.Notice
	refusals []*AskError
	posted   []Posted
	// reported holds the containers that have a report, the longest waiting first.
	reported []*container
	// received and delivered are the newest notice that has arrived, and that Next has passed.
	received, delivered uint64
	arrived             bell
}

// Next waits for an event. The master may go on after an *AskError or an error of ctx. Any other
// error is final, and the master should exit: its kind is ATTEMPT_ENDED if the manager has ended the
// attempt.
func (m *Master) Next(ctx context.Context) (Event, error) {
	for {
		if m.life.Err() != nil {
			return nil, context.Cause(m.life)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if event, err := m.take(); event != nil || err != nil {
			return event, err
		}
		select {
		case <-m.inbox.arrived:
		case <-m.life.Done():
		case <-ctx.Done():
		}
	}
}

func (m *Master) take() (Event, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	in := &m.inbox
	defer func() {
		if len(in.notices)+len(in.refusals)+len(in.posted)+len(in.reported) > 0 {
			in.arrived.raise() // For another goroutine that waits in Next.
		}
	}()
	if len(in.refusals) > 0 {
		refusal := in.refusals[0]
		in.refusals = in.refusals[1:]
		return nil, refusal
	}
	for len(in.notices) > 0 {
		notice := in.notices[0]
		if c := m.containers[notice.GetEnded().GetContainerId()]; c != nil && c.report != nil {
			return c.takeReport(), nil
		}
		in.notices[0], in.notices, in.delivered = nil, in.notices[1:], notice.GetNumber()
		m.outbox.sendWithin(idleLinger)
		if event := m.deliver(notice); event != nil {
			return event, nil
		}
	}
	if len(in.posted) > 0 {
		posted := in.posted[0]
		in.posted[0], in.posted = Posted{}, in.posted[1:]
		return posted, nil
	}
	for len(in.reported) > 0 {
		c := in.reported[0]
		if in.reported[0], in.reported = nil, in.reported[1:]; c.report != nil {
			return c.takeReport(), nil
		}
	}
	return nil, nil
}

// deliver returns nil for a notice of an unknown kind, or about a container that ended before this
// attempt registered, which Earlier tells of.
func (m *Master) deliver(notice *api.Notice) Event {
	switch body := notice.GetBody().(type) {
	case *api.Notice_Granted:
		m.outbox.asks.serve(body.Granted)
		return Granted{Grant: body.Granted}
	case *api.Notice_Ended:
		if c := m.containers[body.Ended.GetContainerId()]; c != nil {
			delete(m.containers, c.id())
			ended := c.endedBy(body.Ended)
			m.avoided.note(ended)
			return ended
		}
	case *api.Notice_Preemption:
		if warning := body.Preemption; m.containers[warning.GetContainerId()] != nil {
			event := Preemption{ContainerID: warning.GetContainerId(), Cancelled: warning.GetCancelled()}
			if !event.Cancelled {
				event.Deadline = time.UnixMilli(warning.GetDeadlineMs())
			}
			return event
		}
	}
	return nil
}

// listen keeps one AwaitNotices outstanding, which also shows that the master is alive.
func (m *Master) listen() error {
	for {
		m.mu.Lock()
		request := &api.AwaitNoticesRequest{After: m.inbox.received}
		m.mu.Unlock()
		response, err := rpc.Call(m.life, pollTimeout, rpc.Forever, m.service.AwaitNotices, request)
		if err != nil {
			return err
		}
		m.receive(response.GetNotices())
	}
}

// receive queues the notices that are new. Containers take note at once, ahead of Next, so that
// nothing is launched in one that has already ended or is wanted back.
func (m *Master) receive(notices []*api.Notice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, notice := range notices {
		if notice.GetNumber() <= m.inbox.received {
			continue
		}
		m.inbox.received, m.inbox.notices = notice.GetNumber(), append(m.inbox.notices, notice)
		m.inbox.arrived.raise()
		if grant := notice.GetGranted(); grant != nil {
			m.containers[grant.GetContainerId()] = &container{grant: grant}
		} else if c := m.containers[notice.GetEnded().GetContainerId()]; c != nil {
			c.over = true
		} else if c := m.containers[notice.GetPreemption().GetContainerId()]; c != nil {
			c.warned = !notice.GetPreemption().GetCancelled()
		}
	}
}
