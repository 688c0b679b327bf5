package config

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	memory = "memory-mb"
	vcores = "vcores"

	resourceTypesKey = "yarn.resource-types"
	maxResourceTypes = cluster.MaxResources - 2
	// maxAmount keeps an amount exact as a double, and a sum of many inside 64 bits.
	maxAmount = 1 << 50
)

// resourceName is compiled on first use: its counted repeats would slow every start of the binary.
var resourceName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([a-z0-9][a-z0-9.-]{0,127}/)?[A-Za-z][A-Za-z0-9._-]{0,127}$`)
})

func amountOf(r *api.Resource, name string) int64 {
	switch name {
	case memory:
		return r.GetMemoryMb()
	case vcores:
		return r.GetVcores()
	}
	return r.GetNamed()[name]
}

func setAmount(r *api.Resource, name string, n int64) {
	switch {
	case name == memory:
		r.MemoryMb = n
	case name == vcores:
		r.Vcores = n
	case n == 0:
		delete(r.Named, name)
	case r.Named == nil:
		r.Named = map[string]int64{name: n}
	default:
		r.Named[name] = n
	}
}

func resourceNames(c *api.Config) []string {
	return append([]string{memory, vcores}, c.GetResourceTypes()...)
}

func (r *reader) readResourceTypes() {
	types := r.get(resourceTypesKey)
	names := conf.SplitCommas(types.text)
	if len(names) > maxResourceTypes {
		types.failf("more than %d resource types; declare fewer", maxResourceTypes)
		return
	}
	for _, name := range names {
		_, repeated := r.units[name]
		switch {
		case name == "memory" || name == memory || name == vcores:
			types.failf("%s is built in; take it off the list", name)
		case !resourceName().MatchString(name):
			types.refuse("is not a list of resource names; divide them by commas, each a letter and then letters, digits, ., _ or -, as in yarn.io/gpu")
		case repeated:
			types.failf("%s is listed twice; keep one", name)
		default:
			units := r.get(resourceTypesKey + "." + name + ".units")
			if r.units[name] = units.trimmed(""); !conf.KnownUnit(r.units[name]) {
				units.refuse("is not a unit; write %s", conf.Units)
				r.units[name] = ""
			}
			r.cluster.ResourceTypes = append(r.cluster.ResourceTypes, name)
		}
	}
	slices.Sort(r.cluster.ResourceTypes)
}

// quantity reads an amount of a resource, with or without a unit, into the resource's own unit.
func (s setting) quantity(resource, text string) int64 {
	unit := s.r.units[resource]
	if resource == memory {
		unit = "Mi"
	}
	n, err := conf.ParseQuantity(text, unit, unit)
	if err != nil {
		s.refuse("%v", err)
	} else if n > maxAmount {
		s.refuse("is too large; write at most %d", int64(maxAmount))
		return 0
	}
	return n
}

// resourceAssignments splits "memory-mb=4096, vcores=2" into the text given for each resource.
func (s setting) resourceAssignments(text, example string) map[string]string {
	amounts := map[string]string{}
	for _, item := range conf.SplitCommas(text) {
		name, amount, ok := strings.Cut(item, "=")
		if name = conf.Trim(name); name == "memory" {
			name = memory
		}
		switch {
		case !ok:
			s.refuse("is not a list of resources; write %s", example)
		case !slices.Contains(resourceNames(s.r.cluster), name):
			s.refuse("names an unknown resource; use %s, or declare it in %s", strings.Join(resourceNames(s.r.cluster), ", "), resourceTypesKey)
		default:
			amounts[name] = conf.Trim(amount)
		}
	}
	return amounts
}

// readAllocations reads the least and greatest size of a container, and the step between sizes.
func (r *reader) readAllocations(kind scheduler) {
	c := r.cluster
	c.MinimumAllocation, c.MaximumAllocation, c.AllocationStep = &api.Resource{}, &api.Resource{}, &api.Resource{}
	least, most := &api.Resource{MemoryMb: 1024, Vcores: 1}, &api.Resource{MemoryMb: 8192, Vcores: 4}
	if kind == builtInScheduler {
		least, most = &api.Resource{MemoryMb: 128, Vcores: 1}, nil
	}
	for _, name := range resourceNames(c) {
		suffix := map[string]string{memory: "mb", vcores: "vcores"}[name]
		get := func(what string) setting {
			keys := []string{resourceTypesKey + "." + name + "." + what + "-allocation"}
			if suffix != "" {
				keys = append(keys, "yarn.scheduler."+what+"-allocation-"+suffix)
			}
			return r.get(keys...)
		}
		floor := int64(0)
		if suffix != "" {
			floor = 1
		}
		minimum, maximum := get("minimum"), get("maximum")
		low := minimum.integer(amountOf(least, name), 0, maxAmount)
		high := maximum.integer(amountOf(most, name), 1, math.MaxInt64)
		if high > maxAmount {
			high = 0
		}
		if low < floor && kind != fairScheduler {
			minimum.refuse("is out of range; write 1 or more")
		}
		if high != 0 && low > high {
			if !minimum.found {
				minimum = maximum
			}
			minimum.failf("the least container, %d, is above the greatest, %d; set the minimum and maximum allocation of %s in order", low, high, name)
		}
		step := low
		if kind == fairScheduler {
			step = get("increment").integer(amountOf(least, name), 1, maxAmount)
		}
		setAmount(c.MinimumAllocation, name, low)
		setAmount(c.MaximumAllocation, name, high)
		setAmount(c.AllocationStep, name, step)
	}
}

// capAllocation returns a queue's largest container: the inherited one, with the amounts that the queue sets.
func (s setting) capAllocation(inherited *api.Resource, amounts map[string]int64) *api.Resource {
	result := proto.CloneOf(inherited)
	c := s.r.cluster
	for _, name := range resourceNames(c) {
		n, ok := amounts[name]
		if !ok {
			continue
		}
		if least := max(1, amountOf(c.MinimumAllocation, name)); n < least {
			s.refuse("allows less than %d of %s, which clew cannot grant; raise it, or leave that resource out", least, name)
		}
		if most := amountOf(c.MaximumAllocation, name); most != 0 && n > most {
			s.refuse("is above the cluster's maximum allocation of %d %s; lower it, or raise yarn.scheduler.maximum-allocation-mb or -vcores", most, name)
		}
		setAmount(result, name, n)
	}
	return result
}

func percent(p float64) *api.Amount {
	return &api.Amount{Kind: api.AmountKind_AMOUNT_KIND_PERCENT, Value: p}
}

func absolute(n int64) *api.Amount {
	return &api.Amount{Kind: api.AmountKind_AMOUNT_KIND_ABSOLUTE, Value: float64(n)}
}

// shareOf returns a share's amount of one resource, or nil.
func shareOf(s *api.Share, resource string) *api.Amount {
	if a, ok := s.GetByResource()[resource]; ok {
		return a
	}
	return s.GetAll()
}

func wholeCapacity() *api.QueueCapacity {
	return &api.QueueCapacity{Guarantee: &api.Share{All: percent(100)}}
}

func (r *reader) wholeLabelCapacities() map[string]*api.QueueCapacity {
	capacities := map[string]*api.QueueCapacity{}
	for _, label := range r.cluster.Labels {
		capacities[label.Name] = wholeCapacity()
	}
	return capacities
}
