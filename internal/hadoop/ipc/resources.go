package ipc

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

const (
	memoryName = "memory-mb"
	vcoresName = "vcores"
	// unlimited is the most that Java's older accessors hold.
	unlimited = math.MaxInt32
)

// units has the unit in which clew counts each named resource. Java sends its own beside each amount.
type units map[string]string

func (u units) read(r *yarnpb.Resource) (*api.Resource, error) {
	resource := &api.Resource{MemoryMb: r.GetMemoryMb(), Vcores: int64(r.GetVcores()), Named: map[string]int64{}}
	for _, named := range r.GetNamed() {
		name, amount := named.GetName(), named.GetValue()
		if name == memoryName || name == vcoresName || amount == 0 {
			continue
		}
		if unit := named.GetUnits(); unit != u[name] {
			var err error
			if amount, err = conf.ParseQuantity(strconv.FormatInt(amount, 10)+unit, "", u[name]); err != nil {
				return nil, throw(classBadAsk, "%d%.10s of %.100s %v", named.GetValue(), unit, name, err)
			}
		}
		resource.Named[name] = amount
	}
	return resource, nil
}

func (u units) write(r *api.Resource) *yarnpb.Resource {
	resource := &yarnpb.Resource{MemoryMb: new(r.GetMemoryMb()), Vcores: new(int32(min(r.GetVcores(), unlimited)))}
	for _, name := range slices.Sorted(maps.Keys(r.GetNamed())) {
		resource.Named = append(resource.Named, &yarnpb.Resource_Named{Name: &name, Value: new(r.GetNamed()[name]), Units: new(u[name])})
	}
	return resource
}

// maximum writes a largest allocation, in which clew's 0 means that nothing limits it yet.
func (u units) maximum(r *api.Resource) *yarnpb.Resource {
	limit := &api.Resource{MemoryMb: cmp.Or(r.GetMemoryMb(), unlimited), Vcores: cmp.Or(r.GetVcores(), unlimited), Named: map[string]int64{}}
	maps.Copy(limit.Named, r.GetNamed())
	for name := range u {
		if name != memoryName && name != vcoresName {
			limit.Named[name] = cmp.Or(limit.Named[name], math.MaxInt64)
		}
	}
	return u.write(limit)
}

// types must begin with memory and vcores.
func (u units) types(named []string) []*yarnpb.ResourceType {
	types := []*yarnpb.ResourceType{{Name: new(memoryName), Units: new("Mi")}, {Name: new(vcoresName), Units: new("")}}
	for _, name := range named {
		types = append(types, &yarnpb.ResourceType{Name: &name, Units: new(u[name])})
	}
	return types
}
