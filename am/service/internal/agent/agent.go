// Package agent is the first process of a service's instance. It picks the ports, starts the program,
// checks it from beside it, and keeps it told of its siblings. It needs its master only to begin, so
// an instance is still checked, and still knows the last endpoints, while there is none.
package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
)

// SecretsVariable holds the parts of those values that have references. The node hides the lines of
// every value in what it reports, and would not know such a value once it is filled in.
const SecretsVariable = "CLEW_SECRET"

const exitFailed = 1

type agent struct {
	assignment *api.InstanceAssignment
	component  *api.ServiceComponent
	name, host string
	ports      map[string]int32
	link       *link
	// siblings are the endpoints as they were at the start.
	siblings    []*api.ServiceEndpoint
	environment []string
}

// Run runs an instance to its end, and returns its exit status.
func Run(ctx context.Context, assignment *api.InstanceAssignment, master apiconnect.ServiceMasterServiceClient) int {
	a := &agent{assignment: assignment, component: assignment.GetComponent(), host: os.Getenv("NM_HOST"),
		name: spec.InstanceName(assignment.GetComponent().GetName(), int(assignment.GetIndex()))}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	status, err := a.run(ctx, master)
	if err != nil {
		fmt.Fprintf(os.Stderr, "clew: %s %v\n", a.name, err)
	}
	return status
}

func (a *agent) run(terminated context.Context, master apiconnect.ServiceMasterServiceClient) (status int, err error) {
	var release func()
	if a.ports, release, err = reservePorts(a.component.GetPorts()); err != nil {
		return exitFailed, err
	}
	defer release()
	folder, err := makeFolder()
	if err != nil {
		return exitFailed, err
	}
	life, end := context.WithCancel(context.WithoutCancel(terminated))
	defer end()
	a.link = newLink(master, os.Getenv("CONTAINER_ID"), a.ports, folder)
	go a.link.run(life)
	if err := a.awaitSiblings(terminated); errors.Is(err, errStopped) {
		return 0, nil
	} else if err != nil {
		return exitFailed, err
	}

	a.environment = a.makeEnvironment(folder.path)
	program, err := startProgram(a.command(life, a.component.GetCommand()))
	if err != nil {
		return exitFailed, err
	}
	checks, endChecks := context.WithCancel(life)
	defer endChecks()
	gaveUp := make(chan error, 1)
	go func() { gaveUp <- a.checker().run(checks, a.link.report) }()
	leave := func(phase api.InstancePhase) {
		endChecks()
		a.link.reportLast(phase)
		program.stop(spec.Duration(a.component.GetGraceMs()))
	}
	select {
	case <-program.exited:
	case <-a.link.stopped:
		leave(api.InstancePhase_INSTANCE_PHASE_STOPPING)
		return 0, nil
	case <-terminated.Done():
		leave(api.InstancePhase_INSTANCE_PHASE_UNREADY)
	case err := <-gaveUp:
		leave(api.InstancePhase_INSTANCE_PHASE_UNREADY)
		return exitFailed, err
	}
	return program.status()
}

var errStopped = errors.New("was told to stop")

// awaitSiblings waits for the first endpoints, and until they have all that the component refers to.
func (a *agent) awaitSiblings(ctx context.Context) error {
	timeout := spec.Duration(a.component.GetReadiness().GetTimeoutMs())
	ctx, cancel := context.WithTimeout(ctx, max(timeout, minStartPatience))
	defer cancel()
	texts := append([]string{}, a.component.GetCommand()...)
	texts = append(texts, a.component.GetReadiness().GetCommand()...)
	for name := range a.component.GetEnvironment() {
		texts = append(texts, os.Getenv(name))
	}
	lack := "it cannot reach the service's master at " + os.Getenv("CLEW_MASTER_URL") + "; let the nodes connect to each other's ports"
	for {
		select {
		case a.siblings = <-a.link.endpoints:
		case <-a.link.stopped:
			return errStopped
		case <-ctx.Done():
			return fmt.Errorf("could not start: %s", lack)
		}
		lack = ""
		for _, r := range spec.References(texts...) {
			if r.Of == spec.OfEndpoints && a.valueOf(r) == "" {
				lack = "no ready instance has " + r.String()
			}
		}
		if lack == "" {
			return nil
		}
		a.link.report(api.InstancePhase_INSTANCE_PHASE_STARTING, lack)
	}
}

func (a *agent) valueOf(r spec.Reference) string {
	switch r.Of {
	case spec.OfPort:
		return strconv.Itoa(int(a.ports[r.Name]))
	case spec.OfInstance:
		return map[string]string{"host": a.host, "name": a.name, "index": strconv.Itoa(int(a.assignment.GetIndex()))}[r.Name]
	case spec.OfEndpoints:
		return strings.Join(byFile(a.siblings)[r.Name], ",")
	}
	return r.String()
}

func (a *agent) makeEnvironment(endpointsPath string) (environment []string) {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if _, own := a.component.GetEnvironment()[name]; own {
			variable = name + "=" + spec.Expand(value, a.valueOf)
		}
		if name != SecretsVariable {
			environment = append(environment, variable)
		}
	}
	for name, port := range a.ports {
		environment = append(environment, fmt.Sprintf("CLEW_PORT_%s=%d", strings.ToUpper(strings.ReplaceAll(name, "-", "_")), port))
	}
	return append(environment, "CLEW_SERVICE="+a.assignment.GetService(), fmt.Sprint("CLEW_SERVICE_VERSION=", a.assignment.GetVersion()),
		"CLEW_COMPONENT="+a.component.GetName(), "CLEW_INSTANCE="+a.name, fmt.Sprint("CLEW_INSTANCE_INDEX=", a.assignment.GetIndex()),
		"CLEW_HOST="+a.host, "CLEW_ENDPOINTS="+endpointsPath)
}
