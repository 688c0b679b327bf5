package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clew/clew/api"
)

const (
	// MaxResources is how many kinds a cluster can count, memory and vcores included. A fixed
	// vector is compared and copied without allocating.
	MaxResources = 8
	// MaxAmount bounds one node's or one container's amount of a resource, so that sums over a
	// cluster stay far from overflow.
	MaxAmount = 1 << 40
)

// The places of the two resources that every cluster has. Named ones follow them.
const (
	Memory = 0
	Vcores = 1
)

// Resources is an amount of each resource, in the order of a state's ResourceNames.
type Resources [MaxResources]int64

// Add returns r + other.
func (r Resources) Add(other Resources) Resources {
	for i := range r {
		r[i] += other[i]
	}
	return r
}

// Sub returns r - other.
func (r Resources) Sub(other Resources) Resources {
	for i := range r {
		r[i] -= other[i]
	}
	return r
}

// Times returns n times r.
func (r Resources) Times(n int64) Resources {
	for i := range r {
		r[i] *= n
	}
	return r
}

// Max returns the larger amount of each resource.
func (r Resources) Max(other Resources) Resources {
	for i := range r {
		r[i] = max(r[i], other[i])
	}
	return r
}

// FitsIn reports whether room has enough of each resource that r needs.
func (r Resources) FitsIn(room Resources) bool {
	for i := range r {
		if r[i] > 0 && r[i] > room[i] {
			return false
		}
	}
	return true
}

// ResourceNames lists the named resources. It only grows, so a vector keeps its meaning.
type ResourceNames []string

// Name returns the name of the resource at a place in a vector.
func (names ResourceNames) Name(place int) string {
	switch place {
	case Memory:
		return "memory-mb"
	case Vcores:
		return "vcores"
	}
	return names[place-2]
}

// Vector converts an amount, refusing one that is out of range or that names an unknown resource.
func (names ResourceNames) Vector(amount *api.Resource) (Resources, error) {
	vector := Resources{Memory: amount.GetMemoryMb(), Vcores: amount.GetVcores()}
	if named := amount.GetNamed(); len(named) > 0 {
		for _, name := range slices.Sorted(maps.Keys(named)) {
			if place := slices.Index(names, name); place >= 0 {
				vector[2+place] = named[name]
			} else if named[name] != 0 {
				return Resources{}, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID_ASK,
					"no node has offered a resource named %.100q; start one with --resource NAME=N", name)
			}
		}
	}
	for place, value := range vector {
		if value < 0 || value > MaxAmount {
			return Resources{}, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID_ASK,
				"%d %s is out of range; give 0 to %d", value, names.Name(place), int64(MaxAmount))
		}
	}
	return vector, nil
}

// Proto converts a vector back, leaving out named resources of which it has none.
func (names ResourceNames) Proto(vector Resources) *api.Resource {
	amount := &api.Resource{MemoryMb: vector[Memory], Vcores: vector[Vcores]}
	for place, name := range names {
		if value := vector[2+place]; value != 0 {
			if amount.Named == nil {
				amount.Named = map[string]int64{}
			}
			amount.Named[name] = value
		}
	}
	return amount
}

// With returns the list with any of more that it lacks, or an error if there is no place for them.
func (names ResourceNames) With(more []string) (ResourceNames, error) {
	grown := slices.Clone(names)
	for _, name := range slices.Sorted(slices.Values(more)) {
		if !slices.Contains(grown, name) {
			grown = append(grown, name)
		}
	}
	if len(grown) > MaxResources-2 {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "a cluster counts at most %d named resources, and this makes %d: %.300s",
			MaxResources-2, len(grown), strings.Join(grown, ", "))
	}
	return grown, nil
}

// Describe writes an amount for people: "1024 MB, 1 vcore, 2 gpu".
func Describe(amount *api.Resource) string {
	unit := "vcores"
	if amount.GetVcores() == 1 {
		unit = "vcore"
	}
	parts := []string{fmt.Sprintf("%d MB, %d %s", amount.GetMemoryMb(), amount.GetVcores(), unit)}
	for _, name := range slices.Sorted(maps.Keys(amount.GetNamed())) {
		parts = append(parts, fmt.Sprintf("%d %s", amount.GetNamed()[name], name))
	}
	return strings.Join(parts, ", ")
}
