package watch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

// stage is a cluster that a test plays by hand, on a fake clock. Task n runs in container "cn", and
// prints "n\n" if it prints at all.
type stage struct {
	events         chan *api.Event
	stdout, stderr syncBuffer
	result         chan error
	incomplete     int

	mu                    sync.Mutex
	ended                 map[string]chan struct{}
	reads, open, mostOpen int
	nodeDown, managerDown bool
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
	err    error
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return 0, b.err
	}
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func play(t *testing.T, tasks int, script func(*stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{events: make(chan *api.Event, 10_000), result: make(chan error, 1), ended: map[string]chan struct{}{}}
		go func() {
			var err error
			s.incomplete, err = Job(t.Context(), s, NewConsole(&s.stdout, &s.stderr), "app", tasks)
			s.result <- err
		}()
		script(s)
	})
}

func (s *stage) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *stage) Events(ctx context.Context, _ *api.StreamEventsRequest) iter.Seq2[*api.StreamEventsResponse, error] {
	return func(yield func(*api.StreamEventsResponse, error) bool) {
		for {
			select {
			case event := <-s.events:
				if !yield(&api.StreamEventsResponse{Events: []*api.Event{event}}, nil) {
					return
				}
			case <-ctx.Done():
				yield(nil, ctx.Err())
				return
			}
		}
	}
}

func (s *stage) GetApplication(context.Context, *api.GetApplicationRequest) (_ *api.GetApplicationResponse, err error) {
	s.locked(func() {
		if s.managerDown {
			err = context.DeadlineExceeded
		}
	})
	return nil, err
}

func (s *stage) ReadLog(ctx context.Context, request *api.ReadLogRequest, w io.Writer) error {
	var ended chan struct{}
	var down bool
	s.locked(func() {
		s.reads, s.open, ended, down = s.reads+1, s.open+1, s.ended[request.GetContainerId()], s.nodeDown
		s.mostOpen = max(s.mostOpen, s.open)
	})
	defer s.locked(func() { s.open-- })
	if down {
		ended = nil
	} else if request.GetFile() == "stdout" {
		// Earlier tasks answer later, so that order is not an accident of speed.
		time.Sleep(time.Duration('9'-request.GetContainerId()[1]) * time.Microsecond)
		if _, err := io.WriteString(w, request.GetContainerId()[1:]+"\n"); err != nil {
			return err
		}
	}
	select {
	case <-ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *stage) start(task int) {
	id := fmt.Sprint("c", task)
	s.locked(func() { s.ended[id] = make(chan struct{}) })
	s.events <- &api.Event{Body: &api.Event_ContainerGranted{ContainerGranted: &api.ContainerGranted{ContainerId: id}}}
	s.events <- &api.Event{Body: &api.Event_ContainerLocalizing{ContainerLocalizing: &api.ContainerLocalizing{ContainerId: id, Task: fmt.Sprint("task ", task)}}}
	s.events <- &api.Event{Body: &api.Event_ContainerRunning{ContainerRunning: &api.ContainerRunning{ContainerId: id}}}
}

var printed = &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED, StdoutBytes: 2}

func (s *stage) end(task int, exit *api.Exit) {
	id := fmt.Sprint("c", task)
	s.locked(func() { close(s.ended[id]) })
	s.events <- &api.Event{Body: &api.Event_ContainerEnded{ContainerEnded: &api.ContainerEnded{ContainerId: id, Exit: exit}}}
}

func (s *stage) close() error {
	s.events <- &api.Event{Body: &api.Event_ApplicationClosed{ApplicationClosed: &api.ApplicationClosed{}}}
	return <-s.result
}

func TestShortJobPrintsInTaskOrderWithoutWaiting(t *testing.T) {
	play(t, 4, func(s *stage) {
		began := time.Now()
		for _, task := range []int{3, 1, 0, 2} {
			s.start(task)
			s.end(task, printed)
		}
		require.NoError(t, s.close())
		require.Equal(t, "0\n1\n2\n3\n", s.stdout.String())
		require.Equal(t, 4, s.reads, "an empty log costs no call")
		require.Less(t, time.Since(began), time.Millisecond)
	})
}

func TestOutputIsHeldOnlyForAMoment(t *testing.T) {
	play(t, 2, func(s *stage) {
		s.start(1)
		s.end(1, printed)
		time.Sleep(moment + 2*tickInterval)
		require.Equal(t, "1\n", s.stdout.String())
		s.start(0)
		s.end(0, printed)
		require.NoError(t, s.close())
		require.Equal(t, "1\n0\n", s.stdout.String())
	})
}

func TestLongTasksAreFollowedWithinTheBoundAndPrintedOnce(t *testing.T) {
	const tasks = 3 * maxFollowed
	play(t, tasks, func(s *stage) {
		var want []string
		for task := range tasks {
			s.start(task)
			want = append(want, fmt.Sprint(task))
		}
		time.Sleep(2 * moment)
		require.ElementsMatch(t, want[:maxFollowed], strings.Fields(s.stdout.String()))
		s.end(0, printed)
		time.Sleep(moment)
		require.ElementsMatch(t, want[:maxFollowed+1], strings.Fields(s.stdout.String()), "a free place is taken")
		for task := 1; task < tasks; task++ {
			s.end(task, printed)
		}
		require.NoError(t, s.close())
		require.ElementsMatch(t, want, strings.Fields(s.stdout.String()))
		require.LessOrEqual(t, s.mostOpen, 2*maxFollowed+maxFetches)
	})
}

func TestPipeGetsFewLines(t *testing.T) {
	play(t, 1000, func(s *stage) {
		for task := range 1000 {
			s.events <- &api.Event{Body: &api.Event_WaitChanged{WaitChanged: &api.WaitChanged{Wait: &api.Wait{Reason: api.WaitReason_WAIT_REASON_NODES_FULL}}}}
			s.start(task)
			s.end(task, &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED, Code: int32(task % 2)})
			time.Sleep(50 * time.Millisecond)
		}
		require.NoError(t, s.close())
		notes := s.stderr.String()
		require.Equal(t, 1, strings.Count(notes, "Waiting: "))
		require.Equal(t, maxNotes, strings.Count(notes, "Task "))
		require.Equal(t, 3, strings.Count(notes, "/1000 done"), "at 10, 20 and 40 seconds")
		require.Equal(t, 1+maxNotes+3, strings.Count(notes, "\n"))
		require.NotContains(t, notes, "\x1b")
	})
}

func TestLostNodeEndsItsStreams(t *testing.T) {
	play(t, 1, func(s *stage) {
		s.locked(func() { s.nodeDown = true })
		s.start(0)
		time.Sleep(2 * moment)
		s.end(0, &api.Exit{Reason: api.ExitReason_EXIT_REASON_NODE_LOST})
		require.NoError(t, s.close())
		require.Zero(t, s.incomplete, "the task runs again")
	})
}

func TestFollowingLogsSaysWhatALostNodeTookWithIt(t *testing.T) {
	play(t, 0, func(s *stage) {
		s.start(0)
		s.end(0, &api.Exit{Reason: api.ExitReason_EXIT_REASON_NODE_LOST})
		require.NoError(t, s.close())
		require.Contains(t, s.stderr.String(), "c0 was lost with its node, so its output may be missing")
	})
}

func TestSilentNodeIsGivenUpOnlyWhileTheManagerAnswers(t *testing.T) {
	play(t, 1, func(s *stage) {
		s.locked(func() { s.nodeDown, s.managerDown = true, true })
		s.start(0)
		s.end(0, printed)
		time.Sleep(time.Minute)
		require.NotContains(t, s.stderr.String(), "cannot be read")
		s.locked(func() { s.managerDown = false })
		require.NoError(t, s.close())
		require.Equal(t, 1, s.incomplete)
		require.Contains(t, s.stderr.String(), "The stdout of c0 cannot be read to its end: its node does not answer")
	})
}

func TestClosedOutputEndsTheWatch(t *testing.T) {
	play(t, 1, func(s *stage) {
		s.stdout.err = syscall.EPIPE
		s.start(0)
		require.ErrorIs(t, <-s.result, syscall.EPIPE)
	})
}
