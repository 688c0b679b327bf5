package nm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// GPUResource is the named resource that counts GPUs, as in YARN.
	GPUResource = "yarn.io/gpu"
	// MaxGPUs is the most that a node offers, and far more than a machine holds.
	MaxGPUs = 1024

	devicesVariable = "CUDA_VISIBLE_DEVICES"
)

// offeredGPUs returns the indices of the GPUs in the node's capacity.
func (o Options) offeredGPUs() ([]int, error) {
	count, gpus := o.Capacity.GetNamed()[GPUResource], slices.Compact(slices.Sorted(slices.Values(o.GPUs)))
	if count > MaxGPUs {
		return nil, fmt.Errorf("%s is %d and the limit is %d; for another kind of thing, choose another name", GPUResource, count, MaxGPUs)
	}
	for index := 0; len(o.GPUs) == 0 && index < int(count); index++ {
		gpus = append(gpus, index)
	}
	if len(gpus) != int(count) || count > 0 && gpus[0] < 0 {
		return nil, fmt.Errorf("the node offers %d of %s, and its GPUs are %v; make the two agree", count, GPUResource, o.GPUs)
	}
	return gpus, nil
}

// takeGPUs gives a container the lowest indices that no other holds, if there are enough. The
// supervisor remembers them across a restart. The caller holds n.mu.
func (n *Node) takeGPUs(c *container) bool {
	wanted := int(c.size().GetNamed()[GPUResource])
	if wanted == 0 || len(n.options.GPUs) == 0 {
		return true
	}
	free := slices.Clone(n.options.GPUs)
	for _, other := range n.containers {
		if other.phase == forked {
			free = slices.DeleteFunc(free, func(index int) bool { return slices.Contains(other.gpus, index) })
		}
	}
	if len(free) < wanted {
		return false
	}
	c.gpus = free[:wanted]
	indices := make([]string, wanted)
	for i, index := range c.gpus {
		indices[i] = strconv.Itoa(index)
	}
	c.program.Env[slices.Index(c.program.Env, devicesVariable+"=")] += strings.Join(indices, ",")
	return true
}

// hideGPUs sets the variables that takeGPUs completes. CUDA's own order is by speed, and nvidia-smi's by bus.
func (n *Node) hideGPUs(variables map[string]string) {
	if len(n.options.GPUs) > 0 {
		variables[devicesVariable], variables["CUDA_DEVICE_ORDER"] = "", "PCI_BUS_ID"
	}
}
