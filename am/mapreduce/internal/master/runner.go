package master

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/am/mapreduce/internal/storage"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/shuffle"
	"github.com/clew/clew/internal/text"
)

const (
	tickInterval = time.Second
	probeTimeout = 3 * time.Second
	// maxNotes bounds what is printed of retries. The log has them all.
	maxNotes = 20
)

// What a runner posts to itself, beside a job.Loss.
type (
	tick   struct{}
	probed struct {
		nodeURL string
		answers bool
	}
)

// runner is a schedule's world: the SDK, the output's file system, and the master's standard output,
// which `clew mapreduce` shows.
type runner struct {
	*am.Master
	*board
	life     context.Context
	schedule *schedule
	output   *storage.Output
	stdout   io.Writer
	// variables and services are for each task's launch.
	variables map[string]string
	services  map[string][]byte

	notes int
	shown string
}

func (r *runner) readEnvironment() error {
	r.variables = map[string]string{}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, job.Prefix) {
			r.variables[name] = value
		}
	}
	key, err := shuffle.ParseKey(r.variables[job.ShuffleKeyVariable])
	if err == nil && r.schedule.reduces.Tasks > 0 {
		r.services = map[string][]byte{shuffle.Service: key.ServiceData()}
	}
	return err
}

func (r *runner) launch(containerID string, assignment job.Assignment) {
	encoded, _ := json.Marshal(assignment) // Strings and numbers cannot fail.
	spec := &api.LaunchSpec{Builtin: true, Arguments: []string{job.TaskCommand}, Environment: maps.Clone(r.variables), Files: r.schedule.spec.Files}
	if spec.Environment[job.AssignmentVariable] = string(encoded); assignment.Task.Kind == job.Map {
		spec.ServiceData = r.services
	}
	r.Launch(containerID, assignment.Task.String(), spec)
}

func (r *runner) probe(nodeURL string) {
	answers := func() bool {
		ctx, cancel := context.WithTimeout(r.life, probeTimeout)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, nodeURL+"/healthz", nil)
		if err != nil {
			return false
		}
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		return err == nil && response.Body.Close() == nil
	}
	go func() {
		for ; r.life.Err() == nil && !answers(); time.Sleep(tickInterval) {
			r.Post(probed{nodeURL, false})
		}
		r.Post(probed{nodeURL, true})
	}()
}

func (r *runner) note(format string, args ...any) {
	if r.notes++; r.notes <= maxNotes {
		r.print(text.Line(fmt.Sprintf(format, args...)))
	} else if r.notes == maxNotes+1 {
		r.print("There are more such notes, which `clew events` shows.")
	}
}

func (r *runner) print(lines string) { _, _ = fmt.Fprintln(r.stdout, lines) }

func (r *runner) show() {
	status := r.schedule.status()
	if r.SetStatus(status); progressLine(status) != r.shown {
		r.shown = progressLine(status)
		r.print(r.shown)
	}
}

// relay turns the clock and the reducers' losses into events.
func (r *runner) relay() {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.Post(tick{})
		case loss := <-r.losses:
			r.Post(loss)
		case <-r.life.Done():
			return
		}
	}
}

// step tells the schedule of one event.
func (r *runner) step(ctx context.Context) error {
	s := r.schedule
	event, err := r.Next(ctx)
	if refusal, refused := errors.AsType[*am.AskError](err); refused {
		s.fail(refusal)
	} else if err != nil {
		return err
	}
	s.now = time.Now()
	switch event := event.(type) { // A task that is warned of preemption runs until it is killed.
	case am.Granted:
		s.granted(event.Grant)
	case am.Progress:
		var receipt job.Receipt
		if s.reported(event.ContainerID, event.Report); s.tries[event.ContainerID] != nil && json.Unmarshal([]byte(event.Report.GetValues()[job.ReceiptKey]), &receipt) == nil {
			s.succeeded(receipt)
		}
	case am.Ended:
		if s.tries[event.ContainerID] != nil && event.Succeeded() {
			if receipt, err := r.receipt(ctx, event.ContainerID); err == nil {
				s.succeeded(receipt)
			}
		}
		s.ended(event)
	case am.Posted:
		switch value := event.Value.(type) {
		case tick:
			s.tick()
			r.show()
		case job.Loss:
			s.lost(value)
		case probed:
			s.nodeAnswers(value.nodeURL, value.answers)
		}
	}
	s.ask()
	return nil
}
