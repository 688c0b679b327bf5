package rest

import (
	"net/http"
	"strings"

	"github.com/clew/clew/internal/cluster"
)

func (x *exchange) appID() (cluster.AppID, error) {
	given := x.r.PathValue("app")
	id, err := cluster.ParseAppID(given)
	if err != nil && !strings.HasPrefix(given, "application_") {
		return id, malformed("ApplicationId prefix", given+". The valid ApplicationId should start with prefix application")
	} else if err != nil {
		return id, malformed("ApplicationId", given)
	}
	return id, nil
}

func (x *exchange) attemptID() (cluster.AttemptID, error) {
	return pathID(x.r.PathValue("attempt"), "appattempt_", "AppAttemptId", cluster.ParseAttemptID)
}

func (x *exchange) containerID() (cluster.ContainerID, error) {
	return pathID(x.r.PathValue("container"), "container_", "ContainerId", cluster.ParseContainerID)
}

func pathID[ID any](given, prefix, class string, parse func(string) (ID, error)) (ID, error) {
	id, err := parse(given)
	if err != nil && !strings.HasPrefix(given, prefix) {
		return id, malformed(class+" prefix", given)
	} else if err != nil {
		return id, malformed(class, given)
	}
	return id, nil
}

func malformed(what, given string) error {
	return refuse(http.StatusBadRequest, badRequestClass, "%s: Invalid %s: %s", argumentClass, what, given)
}

// items returns the values of a parameter, which may be repeated and may hold commas.
func (x *exchange) items(parameter string) (items []string) {
	for _, value := range x.r.URL.Query()[parameter] {
		for item := range strings.SplitSeq(value, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	}
	return items
}
