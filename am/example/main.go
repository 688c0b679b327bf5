// Example is a complete master. It runs each of its arguments as a shell command, in a container of
// its own, and runs again any that is preempted or lost.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
)

func main() {
	ctx := context.Background()
	master, err := am.Register(ctx, am.Options{})
	if err != nil {
		log.Fatal(err)
	}
	status, diagnostics := api.FinalStatus_FINAL_STATUS_SUCCEEDED, ""
	if err := run(ctx, master, os.Args[1:]); err != nil {
		status, diagnostics = api.FinalStatus_FINAL_STATUS_FAILED, err.Error()
	}
	if err := master.Finish(ctx, status, diagnostics); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, master *am.Master, waiting []string) error {
	size := &api.Resource{MemoryMb: 128, Vcores: 1}
	running := map[string]string{} // Commands, by container.
	master.Ask(&api.Ask{Resource: size, Count: int32(len(waiting))})
	for len(waiting)+len(running) > 0 {
		event, err := master.Next(ctx)
		if err != nil {
			return err
		}
		switch event := event.(type) {
		case am.Granted:
			id := event.Grant.GetContainerId()
			running[id], waiting = waiting[0], waiting[1:]
			master.Launch(id, running[id], &api.LaunchSpec{Arguments: []string{"sh", "-c", running[id]}})
		case am.Ended:
			command := running[event.ContainerID]
			delete(running, event.ContainerID)
			switch {
			case event.LaunchErr != nil:
				return fmt.Errorf("launching %q: %w", command, event.LaunchErr)
			case event.Failed():
				return errors.New(command + ": " + event.Exit.GetDiagnostics())
			case !event.Succeeded():
				waiting = append(waiting, command)
				master.Ask(&api.Ask{Resource: size, Count: int32(len(waiting))})
			}
		}
	}
	return nil
}
