// Package spec holds the rules of a service's spec, which its master, its agents and its clients share.
package spec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// MaxInstances bounds the sum of a service's counts.
const MaxInstances = 1000

// Component returns the component with a name, or nil.
func Component(service *api.ServiceSpec, name string) *api.ServiceComponent {
	for _, component := range service.GetComponents() {
		if component.GetName() == name {
			return component
		}
	}
	return nil
}

// Names lists the names of components or ports.
func Names[T interface{ GetName() string }](things []T) []string {
	names := make([]string, len(things))
	for i, thing := range things {
		names[i] = thing.GetName()
	}
	return names
}

// InStartOrder returns the components, each after those that it waits for. If there is no such
// order, it returns a cycle instead, whose first name is also its last.
func InStartOrder(service *api.ServiceSpec) (ordered []*api.ServiceComponent, cycle []string) {
	placed := map[string]bool{}
	var place func(component *api.ServiceComponent, path []string) []string
	place = func(component *api.ServiceComponent, path []string) []string {
		name := component.GetName()
		if component == nil || placed[name] {
			return nil
		}
		if at := slices.Index(path, name); at >= 0 {
			return append(path[at:], name)
		}
		for _, earlier := range component.GetAfter() {
			if cycle := place(Component(service, earlier), append(path, name)); cycle != nil {
				return cycle
			}
		}
		placed[name], ordered = true, append(ordered, component)
		return nil
	}
	for _, component := range service.GetComponents() {
		if cycle := place(component, nil); cycle != nil {
			return nil, cycle
		}
	}
	return ordered, nil
}

// SameLaunch reports whether an instance of one component would do as an instance of the other.
func SameLaunch(a, b *api.ServiceComponent) bool {
	launch := func(c *api.ServiceComponent) *api.ServiceComponent {
		return &api.ServiceComponent{Resource: c.GetResource(), Label: c.GetLabel(), Command: c.GetCommand(), Environment: c.GetEnvironment(),
			Files: c.GetFiles(), Ports: c.GetPorts(), Readiness: c.GetReadiness(), GraceMs: c.GetGraceMs()}
	}
	return proto.Equal(launch(a), launch(b))
}

// Uploads returns the URLs of the files that are in the manager's store, sorted and each once.
func Uploads(services ...*api.ServiceSpec) (urls []string) {
	for _, service := range services {
		for _, component := range service.GetComponents() {
			for _, file := range component.GetFiles() {
				if strings.HasPrefix(file.GetUrl(), "upload:") {
					urls = append(urls, file.GetUrl())
				}
			}
		}
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// Duration reads a field in milliseconds.
func Duration(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

// InstanceName is the name of a component's instance, such as "web-0".
func InstanceName(component string, index int) string { return component + "-" + strconv.Itoa(index) }

// TaskName names an instance's containers, such as "web-0 v2". It is all that a new master needs to adopt one.
func TaskName(component string, index int, revision int32) string {
	return fmt.Sprintf("%s v%d", InstanceName(component, index), revision)
}

// ParseTask is the inverse of TaskName.
func ParseTask(task string) (component string, index int, revision int32, ok bool) {
	dash := strings.LastIndexByte(task, '-')
	if dash <= 0 {
		return "", 0, 0, false
	}
	_, err := fmt.Sscanf(task[dash+1:], "%d v%d", &index, &revision)
	component = task[:dash]
	return component, index, revision, err == nil && index < MaxInstances && TaskName(component, index, revision) == task
}
