package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const kindClusterPercent = api.AmountKind_AMOUNT_KIND_CLUSTER_PERCENT

func (f fairReader) fillResources(q *api.QueueConfig, fields elements, parent *api.QueueConfig) {
	minimum := fields.get("minResources")
	q.Capacity = &api.QueueCapacity{Guarantee: minimum.fairShare(), Maximum: fields.get("maxResources").fairMaximum(f.maxResources)}
	if hasPercent(q.Capacity.Guarantee) {
		minimum.warnf("a percentage works only in a maximum, so the queue has no minimum; write amounts, as in 10000 mb,4 vcores")
		q.Capacity.Guarantee = nil
	}
	for _, name := range resourceNames(f.cluster) {
		least, most := shareOf(q.Capacity.Guarantee, name), shareOf(q.Capacity.Maximum, name)
		if most.GetKind() == kindAbsolute && least.GetValue() > most.Value {
			minimum.warnf("the minimum of %s is above the queue's maximum, %s, which wins; lower it", name, formatNumber(most.Value))
		}
	}
	if q.Path == "root" {
		q.Capacity.Guarantee, q.LabelCapacities = wholeCapacity().Guarantee, f.wholeLabelCapacities()
	}
	if q.Capacity.Maximum != nil { // A label is no way around a maximum.
		if q.LabelCapacities == nil {
			q.LabelCapacities = map[string]*api.QueueCapacity{}
		}
		for _, label := range f.cluster.Labels {
			q.LabelCapacities[label.Name] = &api.QueueCapacity{Guarantee: q.LabelCapacities[label.Name].GetGuarantee(), Maximum: q.Capacity.Maximum}
		}
	}

	q.MaximumAllocation = parent.MaximumAllocation
	largest := fields.get("maxContainerAllocation")
	switch share := largest.fairShare(); {
	case share == nil:
	case q.Path == "root":
		largest.failf("root cannot have this; set yarn.scheduler.maximum-allocation-mb and -vcores")
	case hasPercent(share):
		largest.refuse("is a percentage; write amounts, as in 4096 mb,2 vcores")
	default:
		amounts := map[string]int64{}
		for name, amount := range share.ByResource {
			amounts[name] = int64(amount.Value)
		}
		q.MaximumAllocation = largest.capAllocation(q.MaximumAllocation, amounts)
	}
}

func hasPercent(s *api.Share) bool {
	for _, a := range s.GetByResource() {
		if a.GetKind() == kindClusterPercent {
			return true
		}
	}
	return s.GetAll().GetKind() == kindClusterPercent
}

// fairMaximum reads a maximum, in which a resource that is not named has no limit, but for YARN's two quirks.
func (s setting) fairMaximum(fallback *api.Share) *api.Share {
	share := s.fairShare()
	if share == nil {
		return fallback
	}
	if shareOf(share, vcores) == nil && !hasPercent(share) {
		share.ByResource[vcores] = absolute(0)
	}
	for _, name := range resourceNames(s.r.cluster) {
		spelledOut := strings.Contains(s.text, "=") && strings.Contains(s.text, name)
		if a := shareOf(share, name); a != nil && a.Value == 0 && !spelledOut && shareOf(share, memory).GetValue() > 0 {
			s.warnf("this allows no %[1]s at all; write memory-mb=N, %[1]s=N if the queue needs some", name)
		}
	}
	return share
}

var (
	fairTerm      = regexp.MustCompile(`(-?\d+(?:\.\d*)?)\s*(mb|vcores|%\s*memory|%\s*cpu)`)
	fairSeparator = regexp.MustCompile(`^[^\d]*$`)
)

// fairShare reads "10000 mb,4 vcores", "memory-mb=8192, vcores=4", "50%", "40% memory, 60% cpu" or "memory-mb=40%".
func (s setting) fairShare() *api.Share {
	if !s.found {
		return nil
	}
	text := conf.Trim(s.text)
	share := &api.Share{ByResource: map[string]*api.Amount{}}
	if strings.Contains(text, "=") {
		amounts := s.resourceAssignments(text, "memory-mb=8192, vcores=4")
		percentages := 0
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			digits, isPercent := strings.CutSuffix(amounts[name], "%")
			if isPercent {
				percentages++
			}
			share.ByResource[name] = s.fairAmount(digits, isPercent)
		}
		if percentages != 0 && percentages != len(amounts) {
			s.refuse("mixes percentages and amounts; write one kind")
		}
		return share
	}
	if digits, ok := strings.CutSuffix(text, "%"); ok {
		return &api.Share{All: s.fairAmount(digits, true)}
	}
	text = strings.ToLower(text)
	terms := fairTerm.FindAllStringSubmatch(text, 3)
	percentages := 0
	for _, term := range terms {
		name, isPercent := vcores, strings.HasPrefix(term[2], "%")
		if term[2] == "mb" || strings.HasSuffix(term[2], "memory") {
			name = memory
		}
		if isPercent {
			percentages++
			share.All = &api.Amount{Kind: kindClusterPercent}
		}
		share.ByResource[name] = s.fairAmount(term[1], isPercent)
	}
	// Digits left over mean a separator in a number, and YARN would read "10,000 mb" as 0.
	if len(terms) != 2 || len(share.ByResource) != 2 || percentages == 1 || !fairSeparator.MatchString(fairTerm.ReplaceAllString(text, "")) {
		s.refuse("is not an amount of resources; write 10000 mb,4 vcores or memory-mb=10000, vcores=4 or 50%% or 40%% memory, 60%% cpu")
		return nil
	}
	return share
}

func (s setting) fairAmount(digits string, isPercent bool) *api.Amount {
	n, err := conf.ParseFloat(digits)
	switch {
	case err != nil:
		s.refuse("has an amount that is not a number; write it without a unit, as in memory-mb=8192")
	case n < 0 || n > maxAmount || isPercent && n > 100:
		s.refuse("is out of range; write amounts from 0 to %d, and percentages up to 100", int64(maxAmount))
	case isPercent:
		return &api.Amount{Kind: kindClusterPercent, Value: n}
	default:
		return absolute(int64(n))
	}
	return absolute(1)
}
