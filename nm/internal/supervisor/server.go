package supervisor

import (
	"crypto/rand"
	"encoding/gob"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/clew/clew/nm/internal/cgroup"
)

// While containers run, the supervisor looks at their logs each slowTick. It
// looks each fastTick while a log overflows or a process tree is dying.
const (
	slowTick = 250 * time.Millisecond
	fastTick = 20 * time.Millisecond
)

// server is the supervisor's state. Only the goroutine in serve touches it.
type server struct {
	containers map[string]*container
	children   map[int]*container   // By pid: first processes, and orphans that a sweep traced.
	live       int                  // Containers without an Exit.
	inGroup    map[cgroup.Group]int // How many of those are in each node's cgroup.
	journal    journal
	manager    *peer
	markPrefix string
	devNull    *os.File
	hasOrphans func() bool
	sweepDue   bool
	sweepAgain bool // The last sweep saw processes dying, which may have forked.
	busy       bool // The next tick is a fast one.
}

// peer is an attached node manager.
type peer struct {
	conn    net.Conn
	updates *sender[Status]
}

type peerRequest struct {
	from *peer
	request
	gone bool
}

func newServer(dir string, hasOrphans func() bool) (*server, error) {
	devNull, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	s := &server{
		containers: map[string]*container{},
		children:   map[int]*container{},
		inGroup:    map[cgroup.Group]int{},
		journal:    journal{path: filepath.Join(dir, journalName)},
		markPrefix: rand.Text() + "/",
		devNull:    devNull,
		hasOrphans: hasOrphans,
	}
	records, err := s.journal.read()
	for _, r := range records {
		s.adopt(r)
	}
	for _, c := range s.containers {
		if c.Exit == nil && !c.Started.ThisBoot() {
			s.finish(c)
		}
	}
	s.watchAdopted()
	if s.sweepDue {
		s.sweep()
	}
	return s, err
}

// serve returns once a node manager has come and gone and no container is left.
func (s *server) serve(listener net.Listener) {
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, syscall.SIGCHLD)
	conns := make(chan net.Conn)
	go accept(listener, conns)
	requests := make(chan peerRequest, 256)

	s.attach(<-conns, requests)
	timer := time.NewTimer(0)
	due := time.Now() // Zero while the timer is not set.
	for s.manager != nil || s.live > 0 {
		select {
		case conn := <-conns:
			s.attach(conn, requests)
		case r := <-requests:
			s.handle(r)
			for range len(requests) { // Many stops then share one sweep.
				s.handle(<-requests)
			}
		case <-childEnded:
			s.reap()
		case <-timer.C:
			due = time.Time{}
			s.tick()
		}
		if s.sweepDue {
			s.sweep()
		}
		wait := slowTick
		if s.busy {
			wait = fastTick
		}
		if next := time.Now().Add(wait); (s.live > 0 || s.busy) && (due.IsZero() || next.Before(due)) {
			due = next
			timer.Reset(wait)
		}
	}
}

func accept(listener net.Listener, conns chan<- net.Conn) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Printf("accept: %v", err)
			time.Sleep(time.Second)
			continue
		}
		conns <- conn
	}
}

// attach makes conn the node manager, in place of any other.
func (s *server) attach(conn net.Conn, requests chan<- peerRequest) {
	s.detach()
	p := &peer{conn: conn, updates: newSender[Status]()}
	s.manager = p
	greeting := hello{Version: formatVersion, Pid: os.Getpid(), Isolates: true, Signals: true}
	for _, c := range s.containers {
		greeting.Containers = append(greeting.Containers, c.Status)
	}
	go func() {
		encoder := gob.NewEncoder(conn)
		_ = encoder.Encode(greeting) // The reader sees a broken connection too.
		p.updates.run(encoder)
	}()
	go func() {
		decoder := gob.NewDecoder(conn)
		for gone := false; !gone; {
			var r request
			gone = decoder.Decode(&r) != nil
			requests <- peerRequest{from: p, request: r, gone: gone}
		}
	}()
}

func (s *server) detach() {
	if s.manager != nil {
		s.manager.updates.close()
		_ = s.manager.conn.Close()
		s.manager = nil
	}
}

func (s *server) handle(r peerRequest) {
	switch {
	case r.from != s.manager:
		// Its successor was told what exists; a late Start would make that false.
	case r.gone:
		s.detach()
	case r.Start != nil:
		s.start(r.Start)
	case r.Stop != nil:
		s.stop(r.Stop.ID, r.Stop.Grace)
	case r.Signal != nil:
		s.signal(r.Signal.ID, r.Signal.Signal)
	case r.Ping:
		r.from.updates.send(Status{Use: s.measure(time.Now())})
	case r.Forget != "":
		if c := s.containers[r.Forget]; c != nil && c.Exit != nil {
			delete(s.containers, c.ID)
			s.journal.save(&record{Status: Status{ID: c.ID}, Forgotten: true}, s.containers)
		}
	}
}

// publish journals a container's status and then tells the node manager.
func (s *server) publish(c *container) {
	s.journal.save(&c.record, s.containers)
	if s.manager != nil {
		s.manager.updates.send(c.Status)
	}
}

func (s *server) tick() {
	s.sweepDue, s.busy = s.sweepAgain, false
	s.watchAdopted()
	now := time.Now()
	for _, c := range s.containers {
		if c.Exit != nil {
			continue
		}
		s.busy = c.trimLogs() || s.busy
		s.sampleIfDue(c, now)
		s.sweepDue = s.sweepDue || c.throttled() || c.rootEnded || !c.killAt.IsZero() && now.After(c.killAt)
	}
}
