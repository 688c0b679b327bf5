package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
)

const (
	// checkTimeout is how long one check may take, unless the interval is longer.
	checkTimeout = 5 * time.Second
	// firstCheckPause doubles up to the interval, so that a program that is quick to start is soon found ready.
	firstCheckPause = 25 * time.Millisecond
	// failuresTolerated keeps a ready instance in the endpoints through a hiccup.
	failuresTolerated = 2
	// settleTime is how long a program with no check must run, so that one which exits at once is never ready.
	settleTime     = time.Second
	maxOutputBytes = 1 << 10
)

// checker finds out whether a program is ready.
type checker struct {
	check             func(context.Context) error // Nil for a program that is never ready while it runs.
	delay             time.Duration
	interval, timeout time.Duration
}

func (a *agent) checker() checker {
	readiness := a.component.GetReadiness()
	c := checker{interval: spec.Duration(readiness.GetIntervalMs()), timeout: spec.Duration(readiness.GetTimeoutMs())}
	// The address that clients are given, so that a program which listens only on loopback is not ready.
	address := net.JoinHostPort(a.host, strconv.Itoa(int(a.ports[readiness.GetPort()])))
	switch readiness.GetKind() {
	case api.ServiceComponent_Readiness_KIND_HTTP:
		c.check = func(ctx context.Context) error { return checkHTTP(ctx, address, readiness.GetPath()) }
	case api.ServiceComponent_Readiness_KIND_TCP:
		c.check = func(ctx context.Context) error { return checkTCP(ctx, address) }
	case api.ServiceComponent_Readiness_KIND_COMMAND:
		c.check = func(ctx context.Context) error { return a.checkCommand(ctx, readiness.GetCommand()) }
	case api.ServiceComponent_Readiness_KIND_EXITED:
	default:
		c.check, c.delay = func(context.Context) error { return nil }, settleTime
	}
	return c
}

// run reports each change until ctx ends, or returns why it gives up on the program.
func (c checker) run(ctx context.Context, report func(api.InstancePhase, string)) error {
	if c.check == nil {
		<-ctx.Done()
		return ctx.Err()
	}
	phase, failures, unreadySince := api.InstancePhase_INSTANCE_PHASE_STARTING, 0, time.Now()
	for pause := c.delay; ; pause = min(max(2*pause, firstCheckPause), c.interval) {
		if phase == api.InstancePhase_INSTANCE_PHASE_READY {
			pause = c.interval
		} else {
			pause = min(pause, time.Until(unreadySince.Add(c.timeout)))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		err := c.once(ctx)
		switch failures++; {
		case err == nil:
			phase, failures = api.InstancePhase_INSTANCE_PHASE_READY, 0
			report(phase, "")
		case phase == api.InstancePhase_INSTANCE_PHASE_READY && failures <= failuresTolerated:
		case phase == api.InstancePhase_INSTANCE_PHASE_READY:
			phase, unreadySince = api.InstancePhase_INSTANCE_PHASE_UNREADY, time.Now()
			report(phase, err.Error())
		case time.Since(unreadySince) < c.timeout:
			report(phase, err.Error())
		default:
			if failure, ok := errors.AsType[*commandFailure](err); ok && failure.output != "" {
				err = fmt.Errorf("%w, and wrote:\n%s", err, failure.output)
			}
			return fmt.Errorf("was not ready for %s (ready.timeout): %w", c.timeout, err)
		}
	}
}

func (c checker) once(ctx context.Context) error {
	limit := min(max(checkTimeout, c.interval), c.timeout)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := c.check(ctx)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("its check took longer than %s", limit)
	}
	return err
}

func checkTCP(ctx context.Context, address string) error {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return cannotConnect(address, err)
	}
	_ = connection.Close()
	return nil
}

// cannotConnect leaves out the local port, which would make every failure news to the master.
func cannotConnect(address string, err error) error {
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("nothing listens on %s", address)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("%s: %w", address, err)
}

// checkHTTP asks the instance itself: it uses no proxy and follows no redirect.
func checkHTTP(ctx context.Context, address, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return cannotConnect(address, err)
	}
	_ = response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("GET %s is answered with %d", request.URL.Path, response.StatusCode)
	}
	return nil
}

// commandFailure keeps a check's output apart. It may hold secrets, so it goes only to standard
// error, from which the node takes them out.
type commandFailure struct {
	error
	output string
}

func (a *agent) checkCommand(ctx context.Context, words []string) error {
	var output head
	cmd := a.command(ctx, words)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		return fmt.Errorf("its check could not start: %w%s", err, remedy(cmd, err))
	} else if !cmd.ProcessState.Success() {
		return &commandFailure{fmt.Errorf("its check ended with %s", cmd.ProcessState), output.lines()}
	}
	return nil
}

// head keeps the start of what is written to it.
type head struct{ kept []byte }

func (h *head) Write(data []byte) (int, error) {
	h.kept = append(h.kept, data[:min(len(data), maxOutputBytes-len(h.kept))]...)
	return len(data), nil
}

// lines leaves out a line that was cut short, in which the node would not recognize a secret.
func (h *head) lines() string {
	output := string(h.kept)
	if len(output) == maxOutputBytes {
		output = output[:strings.LastIndexByte(output, '\n')+1]
	}
	return strings.TrimSpace(output)
}
