package rest

import (
	"maps"
	"math"
	"slices"

	"github.com/clew/clew/api"
)

const (
	memoryName = "memory-mb"
	vcoresName = "vcores"
)

// amount is a quantity of one resource.
type amount struct {
	name  string
	value int64
}

// amounts lists memory, vcores, and then the declared types and any others that a resource has, by name.
func amounts(resource *api.Resource, types []string) []amount {
	all := []amount{{memoryName, resource.GetMemoryMb()}, {vcoresName, resource.GetVcores()}}
	names := slices.AppendSeq(slices.Clone(types), maps.Keys(resource.GetNamed()))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		all = append(all, amount{name, resource.GetNamed()[name]})
	}
	return all
}

// view is a document about a cluster.
type view struct {
	*document
	cluster *api.GetClusterResponse
	// base is the manager's URL.
	base string
}

func (v view) resource(name string, resource *api.Resource) {
	v.object(name, func() {
		v.long("memory", resource.GetMemoryMb())
		v.long("vCores", resource.GetVcores())
		v.object("resourceInformations", func() {
			list(v.document, "resourceInformation", amounts(resource, v.cluster.GetResourceTypes()), v.information)
		})
	})
}

func (v view) information(a amount) {
	v.nothing("attributes")
	v.long("maximumAllocation", math.MaxInt64)
	v.long("minimumAllocation", 0)
	v.text("name", a.name)
	v.text("resourceType", "COUNTABLE")
	if a.name == memoryName {
		v.text("units", "Mi")
	} else {
		v.text("units", "")
	}
	v.long("value", a.value)
}

// usage is YARN's account of one partition. A nil masters leaves out the three fields about masters.
type usage struct {
	label                   string
	used, reserved, pending *api.Resource
	masters                 *masterUsage
}

type masterUsage struct{ used, limit, userLimit *api.Resource }

func (v view) usages(name string, partitions ...usage) {
	v.object(name, func() {
		list(v.document, "resourceUsagesByPartition", partitions, func(u usage) {
			v.text("partitionName", u.label)
			v.resource("used", u.used)
			v.resource("reserved", u.reserved)
			v.resource("pending", u.pending)
			if u.masters != nil {
				v.resource("amUsed", u.masters.used)
				v.resource("amLimit", u.masters.limit)
				v.resource("userAmLimit", u.masters.userLimit)
			}
		})
	})
}

// combine applies an operation to two amounts, resource by resource.
func combine(a, b *api.Resource, operation func(a, b int64) int64) *api.Resource {
	result := &api.Resource{
		MemoryMb: operation(a.GetMemoryMb(), b.GetMemoryMb()), Vcores: operation(a.GetVcores(), b.GetVcores()), Named: map[string]int64{},
	}
	for _, named := range []map[string]int64{a.GetNamed(), b.GetNamed()} {
		for name := range named {
			result.Named[name] = operation(a.GetNamed()[name], b.GetNamed()[name])
		}
	}
	return result
}

// minus can be negative, as in YARN: where only memory is counted, a node hands out more vcores than it has.
func minus(a, b *api.Resource) *api.Resource {
	return combine(a, b, func(a, b int64) int64 { return a - b })
}

func plus(a, b *api.Resource) *api.Resource {
	return combine(a, b, func(a, b int64) int64 { return a + b })
}

func ratio[N int64 | float64](part, whole N) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}
