package am

import (
	"context"
	"os"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
)

// A master that serves gives each task these.
const (
	urlVariable      = "CLEW_MASTER_URL"
	passVariable     = "CLEW_MASTER_PASS"
	managersVariable = "CLEW_TASK_RM"
	tokenVariable    = "CLEW_TASK_TOKEN"
)

// Task is a container's line to its master, whichever attempt that is. It is a connect.HTTPClient, so
// it also reaches the master's own Handler.
type Task struct {
	*client.Master
	containerID string
	manager     *client.Client
}

// OpenTask is for a program in a container whose master has Options.Serve. It makes no connection.
func OpenTask() (*Task, error) {
	id, err := cluster.ParseContainerID(os.Getenv("CONTAINER_ID"))
	if err != nil || os.Getenv(tokenVariable) == "" {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "a task needs CONTAINER_ID and %s; run it in a container, under a master that serves", tokenVariable)
	}
	manager, err := client.New(client.Options{
		Managers: strings.Split(os.Getenv(managersVariable), ","), Token: os.Getenv(tokenVariable), Patience: rpc.Forever,
	})
	if err != nil {
		return nil, err
	}
	master := manager.Master(id.Attempt.App.String())
	master.Assume(&api.LocateMasterResponse{Url: os.Getenv(urlVariable), Pass: os.Getenv(passVariable)})
	return &Task{Master: master, containerID: id.String(), manager: manager}, nil
}

// Report sends all that the task has to say so far, and waits for a master for as long as ctx allows. A
// new attempt knows no earlier report, so repeat it now and then. An error of the kind CONFLICT means
// that the container or its application has ended.
func (t *Task) Report(ctx context.Context, report *api.TaskReport) error {
	return t.ReportProgress(ctx, &api.ReportProgressRequest{ContainerId: t.containerID, Report: report})
}

// Close drops the idle connections.
func (t *Task) Close() {
	t.Master.Close()
	t.manager.Close()
}
