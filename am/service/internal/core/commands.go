package core

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
)

func conflict(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, format, args...)
}

func invalid(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, format, args...)
}

// versions returns those that the record holds, newest first.
func (c *Core) versions() []*api.ServiceRecord_Version {
	return slices.DeleteFunc([]*api.ServiceRecord_Version{c.record.GetNext(), c.record.GetCurrent(), c.record.GetPrevious()},
		func(version *api.ServiceRecord_Version) bool { return version == nil })
}

// nextVersion follows a version, or nil. A component that would be launched as before keeps its
// revision, and so its instances. A count that the file has not changed keeps its scaling.
func nextVersion(last *api.ServiceRecord_Version, number int32, service *api.ServiceSpec) *api.ServiceRecord_Version {
	ordered, _ := spec.InStartOrder(service)
	version := &api.ServiceRecord_Version{Number: number, Spec: &api.ServiceSpec{Name: service.GetName(), Components: ordered},
		Revisions: map[string]int32{}, Counts: map[string]int32{}}
	for _, component := range ordered {
		name := component.GetName()
		version.Revisions[name], version.Counts[name] = number, component.GetCount()
		before := spec.Component(last.GetSpec(), name)
		if before != nil && spec.SameLaunch(before, component) {
			version.Revisions[name] = last.GetRevisions()[name]
		}
		if before != nil && before.GetCount() == component.GetCount() {
			version.Counts[name] = last.GetCounts()[name]
		}
	}
	return version
}

func checkTotal(counts map[string]int32) error {
	var total int64
	for _, count := range counts {
		total += int64(count)
	}
	if total > spec.MaxInstances {
		return invalid("the service would have %d instances, and the limit is %d; scale another component down first", total, spec.MaxInstances)
	}
	return nil
}

func (c *Core) checkOpen() error {
	if c.record.GetEnd() != nil {
		return conflict("the service is stopping; start it again once it has")
	}
	return nil
}

// revive gives the instances of some components, if they have run out of retries, a fresh start.
func (c *Core) revive(chosen func(component string) bool) {
	for s := range c.slots() {
		if chosen(s.group.name) && c.outcome(s) == failed {
			s.failures = 0
		}
	}
	for _, f := range c.record.GetFinished() {
		if chosen(f.GetComponent()) {
			f.Failed = nil
		}
	}
	c.tidy()
}

// Scale sets the counts of components, in every version that has them.
func (c *Core) Scale(counts map[string]int32, by string) error {
	if err := c.checkOpen(); err != nil {
		return err
	}
	current, next := c.record.GetCurrent(), c.record.GetNext()
	names := slices.Sorted(maps.Keys(counts))
	for _, name := range names {
		if spec.Component(current.GetSpec(), name) == nil && spec.Component(next.GetSpec(), name) == nil {
			return invalid("%s", spec.Unknown("component", name, spec.Names(current.GetSpec().GetComponents())))
		} else if counts[name] < 0 {
			return invalid("%s cannot have %d instances; give a number from 0", name, counts[name])
		}
	}
	scaled := func(version *api.ServiceRecord_Version) map[string]int32 {
		result := maps.Clone(version.GetCounts())
		for name := range result {
			if count, given := counts[name]; given {
				result[name] = count
			}
		}
		return result
	}
	for _, version := range []*api.ServiceRecord_Version{current, next} {
		if err := checkTotal(scaled(version)); err != nil {
			return err
		}
	}
	for _, version := range c.versions() {
		version.Counts = scaled(version)
	}
	for _, name := range names {
		c.report(fmt.Sprintf("scale %s to %d", name, counts[name]), api.TaskState_TASK_STATE_SUCCEEDED, "", "by "+by)
	}
	c.revive(func(component string) bool { return slices.Contains(names, component) })
	return nil
}

// Upgrade begins to roll a spec out, unless that is under way or done.
func (c *Core) Upgrade(service *api.ServiceSpec, by string) (*api.UpgradeServiceResponse, error) {
	if err := spec.Validate(service); err != nil {
		return nil, err
	}
	current, next := c.record.GetCurrent(), c.record.GetNext()
	version := nextVersion(current, c.record.GetLastVersion()+1, service)
	switch err := c.checkOpen(); {
	case err != nil:
		return nil, err
	case service.GetName() != current.GetSpec().GetName():
		return nil, invalid("the file is of the service %q, and this one is %q; an upgrade cannot rename it", service.GetName(), current.GetSpec().GetName())
	case next != nil && proto.Equal(version.GetSpec(), next.GetSpec()):
		return &api.UpgradeServiceResponse{Version: next.GetNumber()}, nil
	case next != nil:
		return nil, conflict("the upgrade to version %d is under way; wait for its end, or roll it back", next.GetNumber())
	case proto.Equal(version.GetSpec(), current.GetSpec()):
		return &api.UpgradeServiceResponse{Version: current.GetNumber(), Unchanged: true}, nil
	}
	if err := checkTotal(version.GetCounts()); err != nil {
		return nil, err
	}
	c.record.LastVersion++
	c.begin(version, by)
	return &api.UpgradeServiceResponse{Version: version.GetNumber()}, nil
}

// RollBack leaves a version, and returns the one that the service then moves to.
func (c *Core) RollBack(from int32, by string) (int32, error) {
	current, next, previous := c.record.GetCurrent(), c.record.GetNext(), c.record.GetPrevious()
	switch err := c.checkOpen(); {
	case err != nil:
		return 0, err
	case next != nil && from == next.GetNumber():
		c.abandon(by + " rolled it back")
	case next != nil:
		return next.GetNumber(), nil
	case from != current.GetNumber():
	case previous == nil:
		return 0, conflict("the service has no earlier version to return to")
	default:
		if err := checkTotal(previous.GetCounts()); err != nil {
			return 0, err
		}
		c.begin(proto.CloneOf(previous), by)
		return previous.GetNumber(), nil
	}
	return current.GetNumber(), nil
}

// Stop ends the instances, against the start order, and then the service.
func (c *Core) Stop(by string) { c.end(false, "stopped by "+by) }
