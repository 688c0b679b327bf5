package rest

import (
	"cmp"
	"strings"

	"github.com/clew/clew/api"
)

// This file writes a Capacity queue's settings back in the forms in which YARN reports its configuration.

func configured(queue *api.QueueReport, label string) *api.QueueCapacity {
	if label == "" {
		return queue.GetConfig().GetCapacity()
	}
	return queue.GetConfig().GetLabelCapacities()[label]
}

func amountOf(share *api.Share, resource string) *api.Amount {
	return cmp.Or(share.GetByResource()[resource], share.GetAll())
}

// modeOf goes by memory, where a guarantee mixes kinds.
func modeOf(capacity *api.QueueCapacity) string {
	switch amountOf(capacity.GetGuarantee(), memoryName).GetKind() {
	case api.AmountKind_AMOUNT_KIND_ABSOLUTE:
		return "absolute"
	case api.AmountKind_AMOUNT_KIND_WEIGHT:
		return "weight"
	}
	return "percentage"
}

func mode(queue *api.QueueReport) string { return modeOf(configured(queue, "")) }

// eligibility tells Capacity's two ways of making queues on demand apart: only the newer one uses weights.
func eligibility(queue *api.QueueReport) string {
	template := queue.GetConfig().GetLeafTemplate()
	if template == nil {
		return "off"
	} else if queue.GetConfig().GetParentTemplate() != nil || modeOf(template.GetCapacity()) == "weight" {
		return "flexible"
	}
	return "legacy"
}

func (v capacityView) creation(queue *api.QueueReport) {
	kind, method := "parent", "static"
	if queue.GetLeaf() {
		kind = "leaf"
	}
	if queue.GetDynamic() && mode(queue) == "weight" {
		method = "dynamicFlexible"
	} else if queue.GetDynamic() {
		method = "dynamicLegacy"
	}
	v.text("mode", mode(queue))
	v.text("queueType", kind)
	v.text("creationMethod", method)
	v.text("autoCreationEligibility", eligibility(queue))
	v.nothing("autoQueueTemplateProperties", "autoQueueParentTemplateProperties", "autoQueueLeafTemplateProperties")
}

func (v capacityView) weights(queue *api.QueueReport, label string) {
	weight, normalized := -1.0, 0.0
	if capacity := configured(queue, label); modeOf(capacity) == "weight" {
		weight = amountOf(capacity.GetGuarantee(), memoryName).GetValue()
		for _, part := range queue.GetPartitions() {
			if part.GetLabel() == label {
				normalized = part.GetCapacity()
			}
		}
	}
	v.float("weight", weight)
	v.float("normalizedWeight", normalized)
}

func (v capacityView) vector(queue *api.QueueReport, label string) {
	suffixes := map[api.AmountKind]string{api.AmountKind_AMOUNT_KIND_PERCENT: "%", api.AmountKind_AMOUNT_KIND_WEIGHT: "w"}
	var entries []string
	for _, resource := range amounts(nil, v.cluster.GetResourceTypes()) {
		if given := amountOf(configured(queue, label).GetGuarantee(), resource.name); given != nil {
			entries = append(entries, resource.name+"="+javaFloat(given.GetValue())+suffixes[given.GetKind()])
		}
	}
	v.object("queueCapacityVectorInfo", func() {
		v.text("configuredCapacityVector", "["+strings.Join(entries, ",")+"]")
		list(v.document, "capacityVectorEntries", entries, func(entry string) {
			name, value, _ := strings.Cut(entry, "=")
			v.text("resourceName", name)
			v.text("resourceValue", value)
		})
	})
}

// absolute returns the amounts of a share that were given as numbers of their own.
func (v capacityView) absolute(share *api.Share) *api.Resource {
	value := func(resource string) int64 {
		if given := amountOf(share, resource); given.GetKind() == api.AmountKind_AMOUNT_KIND_ABSOLUTE {
			return int64(given.GetValue())
		}
		return 0
	}
	resource := &api.Resource{MemoryMb: value(memoryName), Vcores: value(vcoresName), Named: map[string]int64{}}
	for _, name := range v.cluster.GetResourceTypes() {
		resource.Named[name] = value(name)
	}
	return resource
}
