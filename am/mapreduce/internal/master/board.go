package master

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/mapreduce/internal/job"
)

const (
	// hold is how long a reducer's request waits for news.
	hold         = 10 * time.Second
	maxOutputs   = 5000
	maxCallBytes = 64 << 10
)

// board is what reducers call. It lists map outputs, and takes word of those that are lost.
type board struct {
	// master is a name that no other attempt has.
	master string
	losses chan job.Loss

	mu      sync.Mutex
	outputs []job.MapOutput
	grown   chan struct{} // Closed and replaced when outputs grows.
}

func newBoard(master string) *board {
	return &board{master: master, losses: make(chan job.Loss), grown: make(chan struct{})}
}

func (b *board) announce(output job.MapOutput) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.grown)
	b.outputs, b.grown = append(b.outputs, output), make(chan struct{})
}

func (b *board) from(place int) ([]job.MapOutput, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	rest := b.outputs[min(place, len(b.outputs)):]
	return rest[:min(len(rest), maxOutputs)], b.grown
}

func (b *board) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST "+job.OutputsPath, forTasks(b.list))
	mux.Handle("POST "+job.LossPath, forTasks(func(_ http.ResponseWriter, r *http.Request, loss job.Loss) {
		select {
		case b.losses <- loss:
		case <-r.Context().Done():
		}
	}))
	return mux
}

func forTasks[Request job.OutputsRequest | job.Loss](serve func(http.ResponseWriter, *http.Request, Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if am.CallerOf(r.Context()).Role != am.RoleTask {
			http.Error(w, "only the job's tasks call this", http.StatusForbidden)
		} else if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxCallBytes)).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else {
			serve(w, r, request)
		}
	}
}

func (b *board) list(w http.ResponseWriter, r *http.Request, request job.OutputsRequest) {
	if request.Master != b.master || request.From < 0 {
		request = job.OutputsRequest{Master: b.master}
	}
	outputs, grown := b.from(request.From)
	if len(outputs) == 0 {
		select {
		case <-grown:
			outputs, _ = b.from(request.From)
		case <-time.After(hold):
		case <-r.Context().Done():
		}
	}
	request.From += len(outputs)
	_ = json.NewEncoder(w).Encode(job.OutputsResponse{Outputs: outputs, Next: request}) // The reducer asks again.
}
