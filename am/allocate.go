package am

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/text"
)

// Each Allocate costs a commit, so what holds up no container waits for company.
const (
	// transitionLinger is how late the log may show a task's transition.
	transitionLinger = 250 * time.Millisecond
	// idleLinger is for acknowledgements and progress.
	idleLinger = time.Second
)

// These keep a call well inside the manager's limits. What is left over goes in the next.
const (
	maxTransitions  = 1000
	maxReleases     = 1000
	maxTaskBytes    = 256
	maxMessageBytes = 1 << 10
)

// outbox holds what the master has yet to tell the manager.
type outbox struct {
	asks      unsentAsks
	release   []string
	blacklist map[string]bool // False takes a place off it.
	progress  float32
	// tasks stay here until the manager has confirmed them.
	tasks        []*api.TaskTransition
	lastTask     uint64
	acknowledged uint64
	// due is when the next call is made, or zero if none is needed.
	due    time.Time
	sooner bell
}

func newOutbox() outbox {
	return outbox{asks: unsentAsks{}, blacklist: map[string]bool{}, sooner: newBell()}
}

func (o *outbox) sendWithin(linger time.Duration) {
	if due := time.Now().Add(linger); o.due.IsZero() || due.Before(o.due) {
		o.due = due
		o.sooner.raise()
	}
}

// Report logs a transition of a task, within a quarter of a second. The SDK numbers it, and cuts the
// task's name to 256 bytes and the message to 1 KiB.
func (m *Master) Report(transition *api.TaskTransition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	out := &m.outbox
	out.lastTask++
	out.tasks = append(out.tasks, &api.TaskTransition{
		Number: out.lastTask, State: transition.GetState(), ContainerId: validText(transition.GetContainerId()),
		Task: text.Cut(transition.GetTask(), maxTaskBytes), Message: text.Cut(transition.GetMessage(), maxMessageBytes),
	})
	out.sendWithin(transitionLinger)
}

// SetProgress sets the share of the work that is done, from 0 to 1.
func (m *Master) SetProgress(done float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if progress := share(done); progress != m.outbox.progress {
		m.outbox.progress = progress
		m.outbox.sendWithin(idleLinger)
	}
}

// Blacklist keeps later grants off a host, or off a rack, whose name starts with a slash.
func (m *Master) Blacklist(place string) { m.setBlacklisted(place, true) }

// Unblacklist undoes Blacklist. A pause of Avoid's runs to its end.
func (m *Master) Unblacklist(place string) { m.setBlacklisted(place, false) }

func (m *Master) setBlacklisted(place string, listed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.blacklisted, place); listed {
		m.blacklisted[place] = true
	}
	m.sendBlacklisted(place)
}

// sendBlacklisted keeps a place on the manager's one list while Blacklist or Avoid wants it there. The
// caller holds the lock.
func (m *Master) sendBlacklisted(place string) {
	m.outbox.blacklist[validText(place)] = m.blacklisted[place] || m.avoided.hosts[place]
	m.outbox.sendWithin(0)
}

// speak makes one Allocate at a time, each with all that gathered during the last.
func (m *Master) speak() error {
	for m.awaitDue() {
		request, asks := m.gather()
		if err := m.allocateAsks(request, asks); err != nil {
			return err
		}
		m.mu.Lock()
		out := &m.outbox
		out.tasks, out.acknowledged = out.tasks[len(request.GetTasks()):], request.GetAcknowledged()
		m.mu.Unlock()
	}
	return nil
}

// awaitDue returns false if the master's life ends first.
func (m *Master) awaitDue() bool {
	for m.life.Err() == nil {
		m.mu.Lock()
		due := m.outbox.due
		m.mu.Unlock()
		var alarm <-chan time.Time
		if !due.IsZero() {
			wait := time.Until(due)
			if wait <= 0 {
				return true
			}
			alarm = time.After(wait)
		}
		select {
		case <-alarm:
		case <-m.outbox.sooner:
		case <-m.life.Done():
		}
	}
	return false
}

func (m *Master) gather() (*api.AllocateRequest, [][]*api.Ask) {
	m.mu.Lock()
	defer m.mu.Unlock()
	out := &m.outbox
	request := &api.AllocateRequest{
		Acknowledged: m.inbox.delivered, Progress: out.progress,
		Release: out.release[:min(len(out.release), maxReleases)], Tasks: out.tasks[:min(len(out.tasks), maxTransitions)],
	}
	for _, place := range slices.Sorted(maps.Keys(out.blacklist)) {
		if out.blacklist[place] {
			request.BlacklistAdd = append(request.BlacklistAdd, place)
		} else {
			request.BlacklistRemove = append(request.BlacklistRemove, place)
		}
	}
	clear(out.blacklist)
	asks := out.asks.take()
	out.release, out.due = out.release[len(request.GetRelease()):], time.Time{}
	if len(out.release) > 0 || len(out.asks) > 0 || len(out.tasks) > maxTransitions {
		out.sendWithin(0)
	}
	return request, asks
}

// allocateAsks sends a request with groups of asks. One bad ask makes the manager refuse the whole
// call, so the rest of the request is then sent alone, and the groups by halves until it is found.
func (m *Master) allocateAsks(request *api.AllocateRequest, groups [][]*api.Ask) error {
	request.Asks = slices.Concat(groups...)
	refusal := m.allocate(m.life, request)
	if kind := api.KindOf(refusal); len(groups) == 0 || kind != api.ErrorKind_ERROR_KIND_INVALID_ASK && kind != api.ErrorKind_ERROR_KIND_INVALID {
		return refusal
	}
	if len(request.GetRelease())+len(request.GetTasks())+len(request.GetBlacklistAdd())+len(request.GetBlacklistRemove()) > 0 {
		if err := m.allocateAsks(request, nil); err != nil {
			return err
		}
	}
	if len(groups) == 1 {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.refuse(groups[0], refusal)
		return nil
	}
	for half := range slices.Chunk(groups, (len(groups)+1)/2) {
		if err := m.allocateAsks(&api.AllocateRequest{Acknowledged: request.GetAcknowledged(), Progress: request.GetProgress()}, half); err != nil {
			return err
		}
	}
	return nil
}

// allocate numbers a request, and repeats it unchanged until a manager answers.
func (m *Master) allocate(ctx context.Context, request *api.AllocateRequest) error {
	m.number++
	request.Number = m.number
	response, err := rpc.Call(ctx, callTimeout, rpc.Forever, m.service.Allocate, request)
	m.receive(response.GetNotices())
	return err
}
