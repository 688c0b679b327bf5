package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/text"
)

const (
	// handoverPatience outlasts the time after which a leader that nobody follows leads again.
	handoverPatience = 30 * time.Second
	handoverPoll     = 50 * time.Millisecond
)

// managerState is one manager's answer, or why it gave none.
type managerState struct {
	Address            string `json:"address,omitempty"`
	Active             bool   `json:"active"`
	NotReady           string `json:"notReady,omitempty"`
	Leader             string `json:"leader,omitempty"`
	Version            string `json:"version,omitempty"`
	FeatureLevel       uint32 `json:"featureLevel,omitempty"`
	NewestFeatureLevel uint32 `json:"newestFeatureLevel,omitempty"`
	Error              string `json:"error,omitempty"`

	id  string
	err error
}

func (m managerState) role() string {
	switch {
	case m.err != nil:
		return "Failed to connect: " + text.Line(m.Error)
	case m.Active:
		return "active"
	}
	return "standby"
}

// at returns the same call, made to one manager.
func (call adminCall) at(address string) adminCall {
	one := *call.connection
	one.managers, call.connection = address, &one
	return call
}

func (call adminCall) stateOf(address string) managerState {
	state := managerState{Address: address}
	state.err = call.at(address).connection.with(func(manager *client.Client) error {
		response, err := manager.GetServiceState(call.command.Context(), &api.GetServiceStateRequest{})
		state.Active, state.NotReady, state.Leader, state.Version = response.GetActive(), response.GetNotReady(), response.GetLeaderUrl(), response.GetVersion()
		state.id, state.NewestFeatureLevel, state.FeatureLevel = response.GetManagerId(), response.GetNewestFeatureLevel(), response.GetFeatureLevel()
		if err == nil && state.NewestFeatureLevel == 0 { // A build that does not say knows only the first.
			state.NewestFeatureLevel, state.FeatureLevel = 1, 1
		}
		return err
	})
	if state.err != nil {
		state.Error = state.err.Error()
	}
	return state
}

// allStates fails only if no manager answers.
func (call adminCall) allStates() ([]managerState, error) {
	options, err := call.connection.options()
	if err != nil {
		return nil, err
	}
	states := make([]managerState, len(options.Managers))
	var asking sync.WaitGroup
	for i, address := range options.Managers {
		asking.Go(func() { states[i] = call.stateOf(address) })
	}
	asking.Wait()
	err = errors.New("--rm is empty; name the managers")
	for _, state := range states {
		if err = state.err; err == nil {
			break
		}
	}
	return states, err
}

func serviceState(call adminCall) error {
	// With no address, the first manager in --rm that can be reached answers.
	address := call.connection.managers
	if len(call.args) > 0 {
		address = call.args[0]
	}
	state := call.stateOf(address)
	switch state.Address = ""; {
	case state.err != nil:
		return state.err
	case call.asJSON:
		return render.JSONLine(call.command.OutOrStdout(), state)
	case state.Active && state.NotReady != "":
		warn(call.command, "it is not ready: %s", state.NotReady)
	}
	return write(call.command, state.role()+"\n")
}

func checkHealth(call adminCall) error {
	state := call.stateOf(call.args[0])
	if state.err == nil && state.Active && state.NotReady != "" {
		return fmt.Errorf("%s leads and is not ready: %s", state.Address, state.NotReady)
	}
	return state.err
}

// writeStates prints a line for each manager.
func (call adminCall) writeStates(head func([]managerState) string, line func(managerState) string) error {
	states, err := call.allStates()
	if err != nil {
		return err
	}
	if call.asJSON {
		return render.JSONLine(call.command.OutOrStdout(), states)
	}
	var out strings.Builder
	out.WriteString(head(states))
	for _, state := range states {
		fmt.Fprintf(&out, "%-50s %s\n", text.Line(state.Address), line(state))
	}
	return write(call.command, out.String())
}

func allServiceStates(call adminCall) error {
	return call.writeStates(func([]managerState) string { return "" }, managerState.role)
}

func featureLevel(call adminCall) error {
	return call.writeStates(func(states []managerState) string {
		var level uint32
		for _, state := range states {
			level = max(level, state.FeatureLevel)
		}
		return fmt.Sprintf("The log is at feature level %d.\n", level)
	}, func(state managerState) string {
		if state.err != nil {
			return state.role()
		}
		return text.Line(strings.TrimSpace(fmt.Sprintf("%s, knows level %d %s", state.role(), state.NewestFeatureLevel, state.Version)))
	})
}

// raiseFeatureLevel checks the managers itself, since a standby leaves no trace in the log for the leader to see.
func raiseFeatureLevel(call adminCall) error {
	level, err := strconv.ParseUint(call.args[0], 10, 32)
	if err != nil {
		return fmt.Errorf("the level %.100q is not a number; `clew version` prints this build's", call.args[0])
	}
	states, err := call.allStates()
	if err != nil {
		return err
	}
	for _, state := range states {
		if state.err != nil {
			return fmt.Errorf("cannot check that %s is upgraded; start it, or leave it out of --rm: %w", state.Address, state.err)
		}
		if uint64(state.NewestFeatureLevel) < level {
			return fmt.Errorf("%s knows feature levels up to %d, and would stop at level %d; upgrade it first", state.Address, state.NewestFeatureLevel, level)
		}
	}
	return call.connection.with(func(manager *client.Client) error {
		response, err := manager.RaiseFeatureLevel(call.command.Context(), &api.RaiseFeatureLevelRequest{Level: uint32(level)})
		if err != nil {
			return err
		}
		if uint64(response.GetPreviousLevel()) == level {
			return write(call.command, fmt.Sprintf("The log is at feature level %d already.\n", level))
		}
		return write(call.command, fmt.Sprintf("Raised the feature level from %d to %d.\n", response.GetPreviousLevel(), level))
	})
}

func (call adminCall) handOver(successorID string) error {
	return call.connection.with(func(manager *client.Client) error {
		_, err := manager.HandOver(call.command.Context(), &api.HandOverRequest{SuccessorId: successorID})
		return err
	})
}

// awaitLeader asks a manager until it leads or knows who does.
func (call adminCall) awaitLeader(address string, known func(managerState) bool) (managerState, error) {
	for deadline := time.Now().Add(handoverPatience); ; {
		state := call.stateOf(address)
		if state.err != nil || state.Active || known(state) {
			return state, state.err
		}
		if time.Now().After(deadline) {
			return state, fmt.Errorf("the leader has resigned, and %s has not seen the takeover in %s; see `clew rmadmin -getAllServiceState`", address, handoverPatience)
		}
		if err := pauseFor(call.command.Context(), handoverPoll); err != nil {
			return state, err
		}
	}
}

func transitionToStandby(call adminCall) error {
	address := call.args[0]
	if state := call.stateOf(address); state.err != nil || !state.Active {
		return state.err
	}
	if err := call.at(address).handOver(""); err != nil {
		return err
	}
	state, err := call.awaitLeader(address, func(state managerState) bool { return state.Leader != "" })
	if err != nil {
		return err
	}
	if state.Active {
		return fmt.Errorf("no standby took over, so %s leads again; start one on the same --kafka and --topic", address)
	}
	return write(call.command, text.Line(state.Leader)+" leads\n")
}

func transitionToActive(call adminCall) error { return call.handOverTo(call.args[0]) }

func failover(call adminCall) error {
	from, to := call.args[0], call.args[1]
	if from == to {
		return errors.New("-failover takes two different managers")
	}
	if err := call.at(from).handOverTo(to); err != nil {
		return err
	}
	return write(call.command, text.Line(fmt.Sprintf("Failover to %s successful", to))+"\n")
}

// handOverTo leaves the leader alone unless the successor answers.
func (call adminCall) handOverTo(address string) error {
	successor := call.stateOf(address)
	if successor.err != nil || successor.Active {
		return successor.err
	}
	if err := call.handOver(successor.id); err != nil {
		return err
	}
	state, err := call.awaitLeader(address, func(state managerState) bool {
		return state.Leader != "" && successor.Leader != "" && state.Leader != successor.Leader
	})
	if err == nil && !state.Active {
		err = fmt.Errorf("%s took over before %s did; try again", state.Leader, address)
	}
	return err
}
