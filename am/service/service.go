// Package service is the built-in master that keeps a long-running service up: components with
// counts, a start order, readiness checks, restarts, ports, and upgrades that roll and roll back.
//
// Submit a spec with Submission and MasterLaunch. A running service answers
// apiconnect.ServiceMasterServiceClient, reached through client.Master.
package service

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/am/service/internal/agent"
	"github.com/clew/clew/am/service/internal/core"
	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
)

// ApplicationType is the type under which a service is submitted.
const ApplicationType = "service"

// The log keeps a master's launch spec, and a later release may have to run it: these never change.
const (
	masterCommand = "service-master"
	agentCommand  = "service-agent"
	// specVariable holds the first version. The log seals values, and not arguments.
	specVariable = "CLEW_SERVICE_SPEC"
)

const (
	defaultMasterMB = 256
	// Only a master that fails again and again ends its service. Failures that are days apart never add up.
	maxAttempts   = 10
	failureWindow = 30 * time.Second
)

// Fault is one thing that is wrong with a spec. It never holds an environment value.
type Fault struct {
	// Path leads to the value by the keys of a service's file, such as "components.web.count".
	Path    string
	Message string
}

// Faults lists all that keeps a spec from running.
func Faults(service *api.ServiceSpec) (faults []Fault) {
	for _, fault := range spec.Faults(service) {
		faults = append(faults, Fault(fault))
	}
	return faults
}

// Tag is the tag by which the applications of a service's name are found.
func Tag(name string) string { return "service:" + name }

// Submission adds what a service needs to the queue, the lifetime and whatever else is given.
func Submission(name string, given *api.Submission) *api.Submission {
	s := &api.Submission{}
	proto.Merge(s, given)
	s.Name, s.Type, s.Tags = name, ApplicationType, append(s.Tags, Tag(name))
	s.KeepContainers, s.MaxAttempts, s.FailureWindowMs = true, maxAttempts, failureWindow.Milliseconds()
	s.MasterResource = cmp.Or(s.GetMasterResource(), &api.Resource{MemoryMb: defaultMasterMB, Vcores: 1})
	return s
}

// MasterLaunch returns the launch spec of a service's master, or the first fault of the spec. It lists
// no files: a master that had to fetch those of the first version would recover slowly, or not at all.
func MasterLaunch(service *api.ServiceSpec) (*api.LaunchSpec, error) {
	if err := spec.Validate(service); err != nil {
		return nil, err
	}
	encoded, err := proto.Marshal(service)
	return &api.LaunchSpec{Builtin: true, Arguments: []string{masterCommand},
		Environment: map[string]string{specVariable: base64.StdEncoding.EncodeToString(encoded)}}, err
}

func decodeSpec(encoded string) (*api.ServiceSpec, error) {
	service := &api.ServiceSpec{}
	content, err := base64.StdEncoding.DecodeString(encoded)
	if err = cmp.Or(err, proto.Unmarshal(content, service), spec.Validate(service)); err != nil {
		return nil, fmt.Errorf("%s holds no service (%w); `clew service start` starts this command, on a node at least as new as itself", specVariable, err)
	}
	return service, nil
}

// instanceLaunch starts an instance's agent. The environment travels as such, so that the node keeps
// its values out of what it reports.
func instanceLaunch(service string, launch core.Launch) *api.LaunchSpec {
	component := proto.CloneOf(launch.Component)
	environment := map[string]string{}
	var literals []string
	for _, name := range slices.Sorted(maps.Keys(component.GetEnvironment())) {
		environment[name], component.Environment[name] = component.GetEnvironment()[name], ""
		literals = append(literals, spec.Literals(environment[name])...)
	}
	if len(literals) > 0 {
		environment[agent.SecretsVariable] = strings.Join(literals, "\n")
	}
	component.Files = nil
	// Only text that is not UTF-8 fails, and a valid spec has none.
	assignment, _ := protojson.Marshal(&api.InstanceAssignment{Service: service, Version: launch.Revision, Index: int32(launch.Index), Component: component})
	return &api.LaunchSpec{Builtin: true, Arguments: []string{agentCommand, string(assignment)}, Environment: environment, Files: launch.Component.GetFiles()}
}
