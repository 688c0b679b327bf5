// Example is a complete master. It runs each of its arguments as a shell command, in a container of
// its own, and runs again any that is preempted or lost. After its own restart it goes on where it was.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
)

func main() {
	if err := am.Run(context.Background(), am.Options{Serve: true}, run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, master *am.Master) error {
	commands, waiting := map[string]string{}, []string{} // By task, and the tasks that need a container.
	for i, command := range os.Args[1:] {
		task := fmt.Sprint("command ", i+1)
		commands[task], waiting = command, append(waiting, task)
	}
	for ended, err := range master.Earlier(ctx) {
		if err != nil {
			return err
		} else if ended.Succeeded() {
			delete(commands, ended.Task)
		}
	}
	waiting = slices.DeleteFunc(waiting, func(task string) bool {
		_, left := commands[task]
		return !left || slices.ContainsFunc(master.Registration().GetInherited(), func(g *api.Grant) bool { return g.GetTask() == task })
	})
	ask := func() {
		master.Ask(&api.Ask{Resource: &api.Resource{MemoryMb: 128, Vcores: 1}, Count: int32(len(waiting))})
	}
	for ask(); len(commands) > 0; {
		master.SetStatus(&api.MasterStatus{Summary: fmt.Sprint(len(commands), " left"), Progress: 1 - float32(len(commands))/float32(len(os.Args)-1)})
		event, err := master.Next(ctx)
		if err != nil {
			return err
		}
		switch event := event.(type) {
		case am.Granted:
			master.Launch(event.Grant.GetContainerId(), waiting[0], &api.LaunchSpec{Arguments: []string{"sh", "-c", commands[waiting[0]]}})
			master.Report(&api.TaskTransition{Task: waiting[0], State: api.TaskState_TASK_STATE_STARTED, ContainerId: event.Grant.GetContainerId()})
			waiting = waiting[1:]
		case am.Ended:
			state := api.TaskState_TASK_STATE_SUCCEEDED
			if _, ours := commands[event.Task]; !ours || slices.Contains(waiting, event.Task) {
				continue // The last attempt died while it launched this one.
			} else if event.Failed() || event.NeverRan() {
				return fmt.Errorf("%s %s", event.Task, event.Describe())
			} else if event.Succeeded() {
				delete(commands, event.Task)
			} else {
				state, waiting = api.TaskState_TASK_STATE_RETRYING, append(waiting, event.Task)
				ask()
			}
			master.Report(&api.TaskTransition{Task: event.Task, State: state, ContainerId: event.ContainerID})
		}
	}
	return nil
}
