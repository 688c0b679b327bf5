package sim

import (
	"slices"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// These are the SDK's own.
const (
	masterTimeout = 10 * time.Second
	pollTimeout   = 20 * time.Second
	nodePatience  = 15 * time.Second
)

// master models one attempt of a job's master, as package am would speak for it.
type master struct {
	w      *world
	job    *job
	life   *life // It ends when the master stops talking, which may be before its program does.
	exit   func(code int32)
	caller *caller

	held         map[string]bool
	succeeded    int
	number       uint64
	acknowledged uint64
	mustAsk      bool
	mustSpeak    bool
	speaking     bool
	release      []string
}

func appOf(container string) string {
	id, _ := cluster.ParseContainerID(container)
	return id.Attempt.App.String()
}

func (w *world) masterProgram(at *host, container string) func(*life, func(int32)) {
	return func(l *life, exit func(int32)) {
		id, _ := cluster.ParseContainerID(container)
		j := w.jobs[slices.IndexFunc(w.jobs, func(j *job) bool { return j.id == id.Attempt.App.String() })]
		m := &master{
			w: w, job: j, life: l.child(), exit: exit, held: map[string]bool{}, succeeded: j.checkpoint, mustAsk: true,
			caller: &caller{w: w, name: id.Attempt.String(), host: at, attempt: id.Attempt},
		}
		j.master = m
		call(m.caller, m.life, masterTimeout, always(&api.RegisterMasterRequest{}), func(response *api.RegisterMasterResponse, err error) {
			if m.refused(err) {
				return
			}
			for _, grant := range response.GetInherited() {
				w.saw(inheritance)
				m.held[grant.GetContainerId()] = true
			}
			m.listen()
			m.take(nil)
		})
	}
}

// refused exits on a final error, which must be one that the log bears out.
func (m *master) refused(err error) bool {
	if err == nil {
		return false
	}
	if m.w.audit.underWay(m.caller.attempt) {
		m.w.fail(harmlessness, "the master of %s must exit, though the log has its attempt under way: %v", m.caller.name, err)
	}
	m.exit(1)
	return true
}

func (m *master) wanted() int { return max(0, m.job.tasks-m.succeeded-len(m.held)) }

func (m *master) mayAsk() bool { return m.mustAsk && (!m.job.gang || len(m.held) == 0) }

func (m *master) listen() {
	call(m.caller, m.life, pollTimeout, always(&api.AwaitNoticesRequest{After: m.acknowledged}), func(response *api.AwaitNoticesResponse, err error) {
		if !m.refused(err) {
			m.take(response.GetNotices())
			m.listen()
		}
	})
}

func (m *master) speak() {
	if m.speaking || !m.mayAsk() && !m.mustSpeak {
		return
	}
	m.number++
	request := &api.AllocateRequest{Number: m.number, Acknowledged: m.acknowledged, Release: m.release}
	if m.mayAsk() {
		m.mustAsk, request.Asks = false, []*api.Ask{{Resource: m.job.taskSize, Count: int32(m.wanted()), Gang: m.job.gang}}
	}
	m.speaking, m.mustSpeak, m.release = true, false, nil
	call(m.caller, m.life, masterTimeout, always(request), func(response *api.AllocateResponse, err error) {
		if m.speaking = false; !m.refused(err) {
			m.take(response.GetNotices())
		}
	})
}

func (m *master) take(notices []*api.Notice) {
	for _, notice := range notices {
		if notice.GetNumber() <= m.acknowledged {
			continue
		}
		if m.acknowledged++; notice.GetNumber() != m.acknowledged {
			m.w.fail(durability, "%s never got notice %d", m.caller.name, m.acknowledged)
		}
		m.mustSpeak = true
		switch grant, ended := notice.GetGranted(), notice.GetEnded(); {
		case grant != nil:
			m.use(grant)
		case ended != nil && m.held[ended.GetContainerId()]:
			delete(m.held, ended.GetContainerId())
			if exit := ended.GetExit(); exit.GetReason() == api.ExitReason_EXIT_REASON_EXITED && exit.GetCode() == 0 {
				m.succeeded++
			} else {
				m.mustAsk = true
			}
		}
	}
	if m.job.checkpoint = max(m.job.checkpoint, m.succeeded); m.succeeded < m.job.needed {
		m.speak()
		return
	}
	m.life.ended = true
	finish := &api.FinishMasterRequest{FinalStatus: api.FinalStatus_FINAL_STATUS_SUCCEEDED}
	call(m.caller, m.life.parent, masterTimeout, always(finish), func(_ *api.FinishMasterResponse, err error) {
		if !m.refused(err) {
			m.exit(0)
		}
	})
}

func (m *master) use(grant *api.Grant) {
	w, id := m.w, grant.GetContainerId()
	if m.wanted() == 0 {
		w.fail(exactlyOnce, "%s was granted %s, which it did not ask for", m.caller.name, id)
	}
	m.held[id] = true
	fickle := !w.calm && w.chance(w.fickleness)
	if grant.GetToken() == "" || fickle && w.chance(0.2) {
		return
	}
	n, giveUp := w.node(grant.GetNodeId()), w.now()+nodePatience
	task := func(l *life, exit func(int32)) {
		code := int32(0)
		if !w.calm && w.chance(0.1) {
			code = 1 + w.random.Int32N(100)
		}
		l.after(w.between(0, m.job.longestTask), func() { exit(code) })
	}
	var start func()
	start = func() {
		exchange(m.life, m.caller.host, n.host, w.calls, masterTimeout, func(reply func(struct{}, error)) {
			if d := n.daemon; d == nil {
				reply(struct{}{}, errUnreachable)
			} else {
				d.life.do(func() { d.accept(id, grant.GetToken(), task, func(err error) { reply(struct{}{}, err) }) })
			}
		}, func(_ struct{}, err error) {
			if api.Retryable(err) && w.now() < giveUp {
				m.life.after(time.Second, start)
			} else if err != nil {
				m.release, m.mustSpeak = append(m.release, id), true
				m.speak()
			}
		})
	}
	if fickle {
		m.release = append(m.release, id)
		m.life.after(w.between(0, 8*w.latency), start)
	} else {
		start()
	}
}
