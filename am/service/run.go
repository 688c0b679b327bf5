package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/service/internal/core"
	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
)

// runner is one attempt at a service. Its loop carries out what the core decides. Handlers tell the
// core their news themselves, so that they go on answering while the loop waits for the manager.
type runner struct {
	first *api.ServiceSpec
	owner string
	// saved is set once this attempt has saved. Only the loop uses it.
	saved bool

	mu     sync.Mutex
	master *am.Master
	core   *core.Core // Nil until the attempt has taken over.
	// changes counts what users have asked for, and durable how much of that is in the log.
	changes, durable uint64
	// posted is set while a wake-up is on its way to the loop.
	posted bool
	view   *view
}

func (r *runner) run(ctx context.Context, master *am.Master) error {
	end, err := r.serve(ctx, master)
	switch {
	case err != nil && (r.saved || len(master.Registration().GetSavedState()) > 0):
		master.Close() // A master's own trouble must not stop the instances: the next attempt takes them over.
		return err
	case err != nil:
		return err
	case end.GetFailed():
		return errors.New(end.GetMessage())
	}
	return master.Finish(ctx, api.FinalStatus_FINAL_STATUS_SUCCEEDED, end.GetMessage())
}

// serve returns how the service has ended.
func (r *runner) serve(ctx context.Context, master *am.Master) (*api.ServiceRecord_End, error) {
	if err := r.takeOver(ctx, master); err != nil {
		return nil, err
	}
	alarm := time.AfterFunc(0, func() { r.with(func(*core.Core) { r.wake() }) })
	defer alarm.Stop()
	for {
		effects, err := r.decide(ctx)
		if err != nil || effects.Finish != nil {
			return effects.Finish, err
		}
		if alarm.Stop(); !effects.Wake.IsZero() {
			alarm.Reset(time.Until(effects.Wake))
		}
		event, err := master.Next(ctx)
		refusal, refused := errors.AsType[*am.AskError](err)
		if err != nil && !refused {
			return nil, err
		}
		r.with(func(c *core.Core) {
			if refused {
				c.AskRefused(time.Now(), refusal.Asks[0].GetRequestId(), refusal.Error())
			}
			switch event := event.(type) {
			case am.Granted:
				c.Granted(event.Grant.GetContainerId(), event.Grant.GetNodeId(), event.Grant.GetDemand().GetRequestId())
			case am.Ended:
				c.Ended(time.Now(), endOf(event))
			case am.Preemption:
				c.Warned(event.ContainerID, !event.Cancelled)
			case am.Posted:
				r.posted = false
			}
		})
	}
}

func (r *runner) with(act func(*core.Core)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	act(r.core)
}

// wake makes the loop decide again. The caller holds the lock.
func (r *runner) wake() {
	if !r.posted {
		r.posted = true
		r.master.Post(nil)
	}
}

// takeOver learns what earlier attempts left. It reads no history, so it takes no longer as the service ages.
func (r *runner) takeOver(ctx context.Context, master *am.Master) error {
	registration, record := master.Registration(), core.FirstRecord(r.first)
	if saved := registration.GetSavedState(); len(saved) > 0 {
		if err := proto.Unmarshal(saved, record); err != nil {
			return fmt.Errorf("reading what the last master saved: %w", err)
		}
	}
	c, inherited := core.New(record, time.Now()), map[string]bool{}
	var unseen []am.Ended
	for _, grant := range registration.GetInherited() {
		inherited[grant.GetContainerId()] = true
		c.Adopt(grant.GetContainerId(), grant.GetNodeId(), grant.GetTask())
	}
	for _, id := range slices.DeleteFunc(record.GetWatched(), func(id string) bool { return inherited[id] }) {
		ended, err := master.EndOf(ctx, id)
		if err != nil {
			return fmt.Errorf("looking up how %s ended: %w", id, err)
		}
		unseen = append(unseen, ended)
		c.Adopt(id, ended.NodeID, ended.Task)
	}
	for _, ended := range unseen {
		c.Ended(time.Now(), endOf(ended))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.master, r.core = master, c
	return nil
}

func endOf(ended am.Ended) core.End {
	end := core.End{ContainerID: ended.ContainerID, Words: ended.Describe()}
	switch {
	case ended.Succeeded():
		end.Cause = core.ExitedCleanly
	case ended.LaunchErr != nil && api.KindOf(ended.LaunchErr) != api.ErrorKind_ERROR_KIND_INVALID:
		end.Cause = core.Refused
	case ended.NeverRan():
		end.Cause = core.NotLaunched
	case ended.Failed():
		end.Cause = core.Crashed
	}
	return end
}

// decide asks the core what to do, and does it.
func (r *runner) decide(ctx context.Context) (effects core.Effects, err error) {
	var changes uint64
	r.with(func(c *core.Core) { effects, changes = c.Decide(time.Now()), r.changes })
	if effects.Save != nil {
		state, err := proto.Marshal(effects.Save)
		if err == nil {
			err = r.master.Save(ctx, state, uploadsOf(effects.Save)...)
		}
		if err != nil {
			return effects, fmt.Errorf("saving the state of the service: %w", err)
		}
		r.saved = true
	}
	for host, listed := range effects.Blacklist {
		if listed {
			r.master.Blacklist(host)
		} else {
			r.master.Unblacklist(host)
		}
	}
	r.master.Ask(effects.Asks...)
	for _, launch := range effects.Launches {
		task := spec.TaskName(launch.Component.GetName(), launch.Index, launch.Revision)
		r.master.Launch(launch.ContainerID, task, instanceLaunch(r.first.GetName(), launch))
	}
	for _, id := range effects.Release {
		r.master.Release(id)
	}
	for _, id := range effects.Stop {
		r.master.Stop(id)
	}
	for _, transition := range effects.Transitions {
		r.master.Report(transition)
	}
	r.with(func(c *core.Core) {
		// A change that came meanwhile has not been decided on. The next round shows it, whole.
		if r.changes == changes {
			r.view, r.durable = r.view.next(c), changes
			r.master.SetStatus(summarize(r.view.status))
		}
	})
	return effects, nil
}

// uploadsOf lists the uploads that any version needs, so that the store keeps them.
func uploadsOf(record *api.ServiceRecord) (files []*api.File) {
	for _, url := range spec.Uploads(record.GetCurrent().GetSpec(), record.GetNext().GetSpec(), record.GetPrevious().GetSpec()) {
		files = append(files, &api.File{Url: url})
	}
	return files
}
