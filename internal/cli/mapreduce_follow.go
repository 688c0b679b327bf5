package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
)

// closePatience is how long a finished job's containers get to end. One on a silent node takes until that node expires.
const closePatience = 4 * time.Second

var errWaitedEnough = errors.New("the application has finished")

// jobEnd is the master's word on how a job ended, or else the manager's.
type jobEnd interface {
	GetFinalStatus() api.FinalStatus
	GetDiagnostics() string
}

// follow shows what each master prints, which is the progress and the counters, and returns how the job ended.
func (m *mapReduceCommand) follow(interrupted context.Context, id string) (end jobEnd, err error) {
	ctx, giveUp := context.WithCancelCause(m.Context())
	defer giveUp(nil)
	defer context.AfterFunc(interrupted, func() {
		if _, err := m.manager.KillApplication(ctx, &api.KillApplicationRequest{ApplicationId: id, Reason: "`clew mapreduce` was interrupted"}); err != nil {
			giveUp(fmt.Errorf("%s may still be running: %w; then run `clew application -kill %[1]s`", id, err))
		}
	})()
	var logs sync.WaitGroup
	master, stopLog, toldWaits := "", func() {}, map[api.WaitReason]bool{}
	kinds := []string{"container_granted", "container_running", "wait_changed", "attempt_ended", "master_unregistered", "application_finished", "application_closed"}
	for commit, streamErr := range m.patient.Events(ctx, &api.StreamEventsRequest{ApplicationId: id, Follow: true, Kinds: kinds}) {
		err = streamErr
		for _, event := range commit.GetEvents() {
			switch body := cluster.BodyOf(event).(type) {
			case *api.ContainerGranted:
				if body.GetDemand().GetMaster() {
					master = body.GetContainerId()
				}
			case *api.ContainerRunning:
				if body.GetContainerId() == master {
					stopLog() // The last master's node may be gone.
					stopLog = m.showLog(ctx, &logs, master)
				}
			case *api.WaitChanged:
				if wait := body.GetWait(); wait != nil && !toldWaits[wait.GetReason()] {
					toldWaits[wait.GetReason()] = true
					m.console.Note("Waiting: %s", explain.Wait(wait))
				}
			case *api.AttemptEnded:
				if body.GetState() == api.AttemptState_ATTEMPT_STATE_FAILED {
					m.console.Note("%s failed: %s", body.GetAttemptId(), body.GetDiagnostics())
				}
			case jobEnd:
				end = body
				defer time.AfterFunc(closePatience, func() { giveUp(errWaitedEnough) }).Stop()
			}
		}
	}
	if end != nil {
		logs.Wait()
		return end, nil
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, fmt.Errorf("%w; %s goes on, and `clew application -status %[2]s` shows it", err, id)
}

func (m *mapReduceCommand) showLog(ctx context.Context, logs *sync.WaitGroup, container string) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	logs.Go(func() {
		request := &api.ReadLogRequest{ContainerId: container, File: "stdout", Follow: true}
		if err := m.patient.ReadLog(ctx, request, &wholeLines{to: m}); err != nil && ctx.Err() == nil {
			m.console.Note("The progress and the counters cannot be read from %s: %v", container, err)
		}
	})
	return stop
}

// wholeLines passes a master's lines to the console, so that no note lands inside one.
type wholeLines struct {
	to   *mapReduceCommand
	held []byte
}

func (w *wholeLines) Write(data []byte) (int, error) {
	w.held = append(w.held, data...)
	end := bytes.LastIndexByte(w.held, '\n') + 1
	_, _ = w.to.console.Write(w.held[:end]) // The job goes on if nobody reads its progress.
	w.held = w.held[end:]
	return len(data), nil
}
