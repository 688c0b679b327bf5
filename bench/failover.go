package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os/user"
	"strings"
	"syscall"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
)

const failoverRuns = 3

// failoverTimes run from a fault until a node has the first container of an application that was submitted after it.
type failoverTimes struct {
	calm                        time.Duration
	killed, handedOver, stopped []time.Duration
}

func (l *lab) measureFailover(ctx context.Context) (times failoverTimes, err error) {
	managers := make([]*daemon, 3)
	for i := range managers {
		if managers[i], err = l.manager(fmt.Sprint("manager", i), "failover"); err == nil {
			err = managers[i].startReady(ctx)
		}
		if err != nil {
			return times, err
		}
		defer managers[i].kill()
	}
	self, err := user.Current()
	if err != nil {
		return times, err
	}
	node := l.daemon("node", "", l.path("clew"), "nm", "--data", l.path("node"), "--rm", strings.Join(addresses(managers), ","),
		"--token-file", l.path("token"), "--run-as", self.Username, "--conf", "")
	if err := node.startReady(ctx); err != nil {
		return times, err
	}
	defer node.kill()
	c, err := l.client(managers...)
	if err != nil {
		return times, err
	}
	defer c.Close()
	if _, err := firstGrant(ctx, c, time.Now()); err != nil { // This one starts the node's supervisor.
		return times, err
	}
	if times.calm, err = firstGrant(ctx, c, time.Now()); err != nil {
		return times, err
	}

	signal := func(signal syscall.Signal) func(*daemon) error {
		return func(leader *daemon) error {
			err := leader.process.Signal(signal)
			<-leader.ended
			return err
		}
	}
	for range failoverRuns {
		for _, fault := range []struct {
			times *[]time.Duration
			apply func(leader *daemon) error
		}{
			{&times.killed, signal(syscall.SIGKILL)},
			{&times.handedOver, func(leader *daemon) error { return l.handOver(ctx, leader) }},
			{&times.stopped, signal(syscall.SIGTERM)},
		} {
			leader, err := findLeader(managers)
			if err != nil {
				return times, err
			}
			time.Sleep(rand.N(time.Second)) // Anywhere between two of the leader's ticks.
			began := time.Now()
			if err := fault.apply(leader); err != nil {
				return times, err
			}
			took, err := firstGrant(ctx, c, began)
			if err == nil && leader.gone() != nil {
				err = leader.startReady(ctx)
			}
			if err != nil {
				return times, err
			}
			*fault.times = append(*fault.times, took)
		}
	}
	return times, nil
}

func findLeader(managers []*daemon) (*daemon, error) {
	for _, manager := range managers {
		response, err := http.Get("http://" + manager.addr + "/readyz")
		if err != nil {
			return nil, err
		}
		if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
			return manager, nil
		}
	}
	return nil, errors.New("no manager leads")
}

func (l *lab) handOver(ctx context.Context, leader *daemon) error {
	c, err := l.client(leader)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.HandOver(ctx, &api.HandOverRequest{})
	return err
}

// firstGrant runs an application of one container, and returns how long after a time its node accepted that.
func firstGrant(ctx context.Context, c *client.Client, since time.Time) (time.Duration, error) {
	submission := &api.Submission{MaxAttempts: 1, MasterResource: &api.Resource{MemoryMb: 128, Vcores: 1}}
	if _, err := c.Submit(ctx, submission, &api.LaunchSpec{Arguments: []string{"true"}}); err != nil {
		return 0, err
	}
	var acceptedMs int64
	err := await(ctx, func() (bool, error) {
		for container, err := range c.Containers(ctx, submission.GetApplicationId()) {
			acceptedMs = container.GetLocalizingMs()
			return container.GetEndedMs() != 0, err
		}
		return false, nil
	})
	if err == nil && acceptedMs == 0 {
		err = fmt.Errorf("no node accepted the container of %s", submission.GetApplicationId())
	}
	return time.UnixMilli(acceptedMs).Sub(since), err
}
