package shell

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"time"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/internal/member"
	"github.com/clew/clew/api"
)

const maxJoinBytes = 4 << 10

// door is where members wait for each other. It hands each arrival to the master's loop.
type door struct {
	opened chan struct{}
	master *am.Master
}

// arrival is a member that is ready. It is answered with the layout once all are, and never if its try is over.
type arrival struct {
	member.Join
	answer chan []byte
}

func newDoor() *door { return &door{opened: make(chan struct{})} }

func (d *door) open(master *am.Master) {
	d.master = master
	close(d.opened)
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a := arrival{answer: make(chan []byte, 1)}
	switch {
	case r.URL.Path != member.JoinPath || r.Method != http.MethodPost:
		http.NotFound(w, r)
		return
	case am.CallerOf(r.Context()).Role != am.RoleTask:
		http.Error(w, "only the gang's own tasks may join it", http.StatusForbidden)
		return
	case json.NewDecoder(http.MaxBytesReader(w, r.Body, maxJoinBytes)).Decode(&a.Join) != nil || a.Port == 0:
		http.Error(w, "the request does not name a container, a rank and a port", http.StatusBadRequest)
		return
	}
	<-d.opened
	d.master.Post(a)
	select {
	case layout := <-a.answer:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(layout)
		return
	case <-time.After(member.JoinWait):
	case <-r.Context().Done():
	}
	w.WriteHeader(http.StatusAccepted)
}

// roll is the members of a try that have arrived.
type roll struct {
	first, last string
	layout      member.Layout
	present     int
	waiting     []chan []byte // By rank.
	answer      []byte        // Set once all are present.
}

// newRoll takes the grants in the order in which they were made.
func newRoll(grants []*api.Grant) *roll {
	return &roll{
		first: grants[0].GetContainerId(), last: grants[len(grants)-1].GetContainerId(), waiting: make([]chan []byte, len(grants)),
		layout: member.Layout{Ports: make([]uint16, len(grants)), Secret: rand.Text()},
	}
}

func (r *roll) close(layout member.Layout) (err error) {
	if r.answer, err = json.Marshal(layout); err != nil {
		return err
	}
	for _, answer := range r.waiting {
		answer <- r.answer
	}
	r.waiting = nil
	return nil
}

// admit notes that a member is ready, and lets all start when it is the last. The layout is saved
// first, so that a master which dies between two answers leaves the rest to the next.
func (g *gangRunner) admit(ctx context.Context, a arrival) error {
	t := g.try
	r := t.roll
	switch {
	case t.broken || r == nil || !t.live[a.ContainerID]:
		return nil
	case r.answer != nil:
		a.answer <- r.answer
		return nil
	case a.Rank < 0 || a.Rank >= len(t.granted) || t.granted[a.Rank].GetContainerId() != a.ContainerID:
		return nil
	}
	if r.waiting[a.Rank] == nil {
		r.present++
	}
	if r.waiting[a.Rank], r.layout.Ports[a.Rank] = a.answer, a.Port; a.Rank == 0 {
		r.layout.HubPort = a.HubPort
	}
	if r.present < g.job.Count {
		return nil
	}
	r.layout.Try = g.saved.Tries + 1
	g.saved.Running = &running{First: r.first, Last: r.last, Layout: r.layout}
	if err := g.save(ctx); err != nil {
		return err
	}
	return r.close(r.layout)
}
