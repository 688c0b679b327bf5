package shell

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/internal/member"
	"github.com/clew/clew/internal/cluster"
)

// gangState is what a gang's master saves: before any program of a try starts, and when a try has been judged.
// A later release may have to read it, so its fields can be added to but never changed.
type gangState struct {
	Tries    int      `json:"tries"` // Those that are over, and had started or failed.
	Failures int      `json:"failures"`
	Unseen   int      `json:"unseen"`
	Running  *running `json:"running,omitempty"`
}

// running is a try whose programs have been let start. Its members are the containers from First to Last.
type running struct {
	First  string        `json:"first"`
	Last   string        `json:"last"`
	Layout member.Layout `json:"layout"`
}

func (r *running) has(containerID string) bool {
	if r == nil {
		return false
	}
	id, err := cluster.ParseContainerID(containerID)
	first, _ := cluster.ParseContainerID(r.First)
	last, _ := cluster.ParseContainerID(r.Last)
	return err == nil && id.Attempt == first.Attempt && first.Sequence <= id.Sequence && id.Sequence <= last.Sequence
}

func (g *gangRunner) save(ctx context.Context) error {
	encoded, err := json.Marshal(g.saved)
	if err == nil {
		err = g.master.Save(ctx, encoded)
	}
	if err != nil {
		return fmt.Errorf("saving the state of the gang: %w", err)
	}
	return nil
}

// recover takes up the try that an earlier master had let start, or else begins one. Containers that it
// had only launched have run nothing of the job's, and are stopped.
func (g *gangRunner) recover(ctx context.Context) error {
	registration, t := g.master.Registration(), g.try
	if state := registration.GetSavedState(); len(state) > 0 {
		if err := json.Unmarshal(state, &g.saved); err != nil {
			return fmt.Errorf("reading the state of the gang: %w", err)
		}
	}
	started := g.saved.Running
	for _, grant := range registration.GetInherited() {
		if id := grant.GetContainerId(); started.has(id) {
			t.live[id] = true
		} else {
			t.strays[id] = true
			g.master.Stop(id)
		}
	}
	if started == nil {
		if t.broken = len(t.strays) > 0; !t.broken {
			g.ask(g.job.Count)
		}
		return nil
	}
	t.roll = &roll{}
	if err := t.roll.close(started.Layout); err != nil {
		return err
	}
	var earlier []am.Ended
	for ended, err := range g.master.Earlier(ctx) {
		if err != nil {
			return fmt.Errorf("reading what earlier attempts did: %w", err)
		}
		if started.has(ended.ContainerID) {
			earlier = append(earlier, ended)
		}
	}
	for _, ended := range earlier {
		t.live[ended.ContainerID] = true
		g.ended(ended)
	}
	if len(t.live)+len(t.ends) < g.job.Count {
		g.abandon()
	}
	return nil
}
