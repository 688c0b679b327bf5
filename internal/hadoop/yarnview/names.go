// Package yarnview says how clew's records look in YARN's terms: the names of states, the addresses of
// pages and the derived numbers. The REST routes, Hadoop's protocols and the yarn command share it.
package yarnview

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/clew/clew/api"
)

// AppStates and NodeStates are all of YARN's names, in its order. Clew's things never take some of them.
var (
	AppStates  = []string{"NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED"}
	NodeStates = []string{"NEW", "RUNNING", "UNHEALTHY", "DECOMMISSIONED", "LOST", "REBOOTED", "DECOMMISSIONING", "SHUTDOWN"}
)

// Name returns YARN's name for the state of an application, an attempt or a node, which is clew's
// without the prefix of its type.
func Name(value protoreflect.Enum) string {
	values := value.Descriptor().Values()
	found := values.ByNumber(value.Number())
	if found == nil {
		return fmt.Sprint(value.Number()) // From a newer manager.
	}
	return strings.TrimPrefix(string(found.Name()), strings.TrimSuffix(string(values.Get(0).Name()), "UNSPECIFIED"))
}

// AppState returns the state that has one of AppStates as its name. For a state that clew does not have,
// it returns APPLICATION_STATE_UNSPECIFIED, in which no application is.
func AppState(name string) api.ApplicationState {
	return api.ApplicationState(api.ApplicationState_value["APPLICATION_STATE_"+name])
}

// FinalStatus returns YARN's name for a final status.
func FinalStatus(status api.FinalStatus) string {
	if status == api.FinalStatus_FINAL_STATUS_UNSPECIFIED {
		return "UNDEFINED"
	}
	return Name(status)
}

// ParseFinalStatus is the reverse of FinalStatus.
func ParseFinalStatus(name string) (_ api.FinalStatus, known bool) {
	status := api.FinalStatus(api.FinalStatus_value["FINAL_STATUS_"+name])
	return status, FinalStatus(status) == name
}

// ContainerState returns the name under which YARN's manager reports a container: it is RUNNING from its grant on.
func ContainerState(state api.ContainerState) string {
	if state == api.ContainerState_CONTAINER_STATE_ENDED {
		return "COMPLETE"
	}
	return "RUNNING"
}
