package service

import (
	"context"
	"fmt"
	"os"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/service/internal/agent"
	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// Main is `clew service-master`. It returns the exit status, which is 0 once the manager knows how the
// service ended. On SIGTERM it returns without unregistering, and leaves the instances to the next attempt.
func Main(ctx context.Context) int {
	first, err := decodeSpec(os.Getenv(specVariable))
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", masterCommand, err)
		return exitUsage
	}
	r := &runner{first: first, owner: os.Getenv("USER"), view: newView()} // The node sets USER.
	_, handler := apiconnect.NewServiceMasterServiceHandler(handler{r}, rpc.HandlerOptions())
	if err := am.Run(ctx, am.Options{Serve: true, Handler: handler}, r.run); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", masterCommand, err)
		return exitFailed
	}
	return 0
}

// AgentMain is `clew service-agent`, the first process of each instance, given the arguments after
// that word. It returns the exit status of the instance's program.
func AgentMain(ctx context.Context, args []string) int {
	assignment := &api.InstanceAssignment{}
	task, err := am.OpenTask()
	if err != nil || len(args) != 1 || (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal([]byte(args[0]), assignment) != nil {
		fmt.Fprintf(os.Stderr, "%s: only a service's master starts this command; see `clew service --help`\n", agentCommand)
		return exitUsage
	}
	defer task.Close()
	return agent.Run(ctx, assignment, apiconnect.NewServiceMasterServiceClient(task, task.URL(), rpc.TypedErrors()))
}
