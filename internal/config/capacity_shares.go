package config

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	kindPercent  = api.AmountKind_AMOUNT_KIND_PERCENT
	kindWeight   = api.AmountKind_AMOUNT_KIND_WEIGHT
	kindAbsolute = api.AmountKind_AMOUNT_KIND_ABSOLUTE

	// sumTolerance lets three queues of 33.33 pass, as in YARN. The last digits cover rounding in the sum.
	sumTolerance = 0.05 + 1e-9
)

func (r capacityReader) readQueueLabels(keys queueKeys, q, parent *capacityQueue) {
	q.AllLabels, q.Labels = parent.AllLabels, parent.Labels
	access := keys.get("accessible-node-labels")
	if names := sortedSet(conf.SplitCommas(access.text)); access.found && q.Path != "root" { // Root may use every label.
		q.AllLabels, q.Labels = slices.Contains(names, "*"), nil
		if !q.AllLabels {
			q.Labels = names
		} else if !parent.AllLabels {
			access.failf("* is more than the parent may use; list labels of the parent, or remove this key")
		}
		for _, label := range q.Labels {
			if !labelName.MatchString(label) {
				access.refuse("is not a list of labels; divide them by commas: %s", labelSpelling)
			} else if !mayUse(parent.QueueConfig, label) {
				access.failf("the parent may not use the label %s; add it to the parent's accessible-node-labels", label)
			}
		}
	}
	inherited := ""
	if q.AllLabels || !parent.AllLabels && len(q.Labels) == len(parent.Labels) {
		inherited = parent.DefaultLabel
	}
	expression := keys.get("default-node-label-expression")
	q.DefaultLabel = expression.trimmed(inherited)
	if expression.found && q.DefaultLabel != "" && (!labelName.MatchString(q.DefaultLabel) || !mayUse(q.QueueConfig, q.DefaultLabel)) {
		expression.refuse("is not a label that the queue may use; name one of its accessible-node-labels")
	}
}

func mayUse(q *api.QueueConfig, label string) bool {
	_, listed := slices.BinarySearch(q.Labels, label)
	return q.AllLabels || listed
}

func labelKey(label, key string) string {
	if label == "" {
		return key
	}
	return "accessible-node-labels." + label + "." + key
}

func (r capacityReader) readCapacities(keys queueKeys, q *capacityQueue) {
	read := func(label string) *api.QueueCapacity {
		guarantee, maximum := keys.get(labelKey(label, "capacity")), keys.get(labelKey(label, "maximum-capacity"))
		if q.Path == "root" {
			return wholeCapacity()
		}
		capacity := &api.QueueCapacity{Guarantee: r.share(guarantee, false), Maximum: r.share(maximum, true)}
		if !guarantee.found && keys.flexible {
			capacity.Guarantee = &api.Share{All: &api.Amount{Kind: kindWeight, Value: 1}}
		}
		for _, name := range resourceNames(r.cluster) {
			least, most := shareOf(capacity.Guarantee, name), shareOf(capacity.Maximum, name)
			if least.GetKind() == kindAbsolute && most.GetKind() == kindAbsolute && least.Value > most.Value {
				maximum.refuse("is below the queue's capacity of %s %s; raise it", formatNumber(least.Value), name)
			} else if least.GetKind() == kindPercent && most.GetKind() == kindPercent && least.Value > most.Value && strings.Count(q.Path, ".") == 1 {
				maximum.warnf("the queue can never reach its capacity of %s%%; raise this to at least that", formatNumber(least.Value))
			}
		}
		if label != "" && !mayUse(q.QueueConfig, label) && !isZero(capacity.Guarantee) {
			guarantee.warnf("the queue may not use the label %s, so this share is never used; add the label to its accessible-node-labels", label)
		}
		return capacity
	}
	q.Capacity = read("")
	q.LabelCapacities = map[string]*api.QueueCapacity{}
	if q.Path == "root" {
		q.LabelCapacities = r.wholeLabelCapacities()
	}
	labels := append(keys.namesBetween("accessible-node-labels.", ".capacity"), keys.namesBetween("accessible-node-labels.", ".maximum-capacity")...)
	if keys.flexible {
		labels = append(labels, q.Labels...)
	}
	for _, label := range sortedSet(labels) {
		if labelName.MatchString(label) {
			q.LabelCapacities[label] = read(label)
		}
	}
	if len(q.LabelCapacities) > maxLabels {
		keys.get("accessible-node-labels").failf("the queue has capacities for more than %d labels; use fewer", maxLabels)
	}
}

// share reads 12.5, 2w, or [memory=10240,vcores=12], whose amounts may also be 50% or 2w.
func (r capacityReader) share(s setting, isMaximum bool) *api.Share {
	if !s.found {
		return nil
	}
	text := s.trimmed("")
	inner, opened := strings.CutPrefix(text, "[")
	inner, closed := strings.CutSuffix(inner, "]")
	if !opened || !closed {
		if n, err := conf.ParseFloat(text); isMaximum && err == nil && (n == -1 || n == 100) {
			return nil
		}
		return &api.Share{All: s.relativeAmount(text, isMaximum)}
	}
	share := &api.Share{ByResource: map[string]*api.Amount{}}
	amounts := s.resourceAssignments(inner, "[memory=10240,vcores=12]")
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		amount := amounts[name]
		switch {
		case !strings.HasSuffix(amount, "%") && !strings.HasSuffix(amount, "w"):
			share.ByResource[name] = absolute(s.quantity(name, amount))
		case r.legacyMode:
			s.refuse("has a percentage or weight in brackets; set %slegacy-queue-mode.enabled to false, or write absolute amounts", capacityPrefix)
		default:
			share.ByResource[name] = s.relativeAmount(strings.TrimSuffix(amount, "%"), isMaximum)
		}
	}
	if _, ok := amounts[memory]; !ok {
		s.refuse("has no memory; write [memory=10240,vcores=12]")
	}
	return share
}

func (s setting) relativeAmount(text string, isMaximum bool) *api.Amount {
	digits, isWeight := strings.CutSuffix(text, "w")
	n, err := conf.ParseFloat(digits)
	switch {
	case err != nil:
		s.refuse("is not a capacity; write a percentage without its sign (12.5), a weight (2w) or resources ([memory=10240,vcores=12])")
	case isWeight && isMaximum:
		s.refuse("is a weight, which cannot be a maximum; write a percentage or resources")
	case isWeight && n >= 0 && n <= 10_000:
		return &api.Amount{Kind: kindWeight, Value: n}
	case !isWeight && n >= 0 && n <= 100:
		return percent(n)
	default:
		s.refuse("is out of range; write a percentage from 0 to 100, or a weight from 0w to 10000w")
	}
	return nil
}

func isZero(s *api.Share) bool {
	for _, a := range s.GetByResource() {
		if a.GetValue() != 0 {
			return false
		}
	}
	return s.GetAll().GetValue() == 0
}

func guaranteeOn(q *api.QueueConfig, label string) *api.Share {
	if label == "" {
		return q.Capacity.GetGuarantee()
	}
	return q.LabelCapacities[label].GetGuarantee()
}

// modeOf says how a guarantee is written. An absent one, and 0 percent, go with any mode.
func modeOf(s *api.Share) api.AmountKind {
	if a := shareOf(s, memory); a.GetKind() != kindPercent || a.Value > 0 {
		return a.GetKind()
	}
	return api.AmountKind_AMOUNT_KIND_UNSPECIFIED
}

var modeNames = map[api.AmountKind]string{kindPercent: "a percentage", kindWeight: "a weight", kindAbsolute: "absolute resources"}

// checkShares makes sure that the guarantees of each parent's children add up, on every label.
func (r capacityReader) checkShares(root *api.QueueConfig) {
	for q := range declared(root) {
		labels := append([]string{""}, slices.Collect(maps.Keys(q.LabelCapacities))...)
		for _, child := range q.Children {
			labels = slices.AppendSeq(labels, maps.Keys(child.LabelCapacities))
		}
		labels = sortedSet(labels)
		if len(labels) > maxLabels+1 {
			r.keysOf(q.Path).get("queues").failf("these queues have capacities for more than %d labels; use fewer", maxLabels)
			return
		}
		for _, label := range labels {
			if q == root && label != "" {
				root.LabelCapacities[label] = wholeCapacity()
			}
			if len(q.Children) > 0 && (!r.legacyMode || r.checkModes(q, label)) {
				r.checkSums(q, label)
			}
		}
	}
}

func (r capacityReader) checkModes(q *api.QueueConfig, label string) bool {
	const remedy = "write them alike, or set " + capacityPrefix + "legacy-queue-mode.enabled to false"
	var first *api.QueueConfig
	for _, child := range q.Children {
		mode, own := modeOf(guaranteeOn(child, label)), modeOf(guaranteeOn(q, label))
		if mode == api.AmountKind_AMOUNT_KIND_UNSPECIFIED {
			continue
		}
		first = cmp.Or(first, child)
		at := r.keysOf(child.Path).get(labelKey(label, "capacity"))
		switch siblings := modeOf(guaranteeOn(first, label)); {
		case mode != siblings:
			at.failf("this is %s, but the sibling %s has %s; %s", modeNames[mode], first.Path, modeNames[siblings], remedy)
		case q.Path != "root" && own != api.AmountKind_AMOUNT_KIND_UNSPECIFIED && (mode == kindAbsolute) != (own == kindAbsolute):
			at.failf("this is %s, but the parent %s has %s; %s", modeNames[mode], q.Path, modeNames[own], remedy)
		case label == "" && mode != kindWeight && q.LeafTemplate != nil:
			at.failf("this is %s, but queues made on demand beside it have weights; %s", modeNames[mode], remedy)
		default:
			continue
		}
		return false
	}
	return true
}

func (r capacityReader) checkSums(q *api.QueueConfig, label string) {
	allowZero := r.keysOf(q.Path).get("allow-zero-capacity-sum").boolean(false)
	own := guaranteeOn(q, label)
	for _, resource := range resourceNames(r.cluster) {
		sums := map[api.AmountKind]float64{}
		for _, child := range q.Children {
			a := shareOf(guaranteeOn(child, label), resource)
			sums[a.GetKind()] += a.GetValue()
		}
		_, weights := sums[kindWeight]
		_, absolutes := sums[kindAbsolute]
		total, most := sums[kindPercent], shareOf(own, resource)
		zeroAllowed := allowZero || isZero(own) || modeOf(own) == kindWeight || q.LeafTemplate != nil || q.Path == "root" && label != ""
		mustFill := r.legacyMode && resource == memory && !weights && !absolutes && (total > 0 || !zeroAllowed)
		switch {
		case total > 100+sumTolerance || mustFill && math.Abs(total-100) > sumTolerance:
			r.blameSum(q, label, resource, "add up to %s, not 100", formatNumber(total))
			return
		case most.GetKind() == kindAbsolute && sums[kindAbsolute] > most.Value:
			r.blameSum(q, label, resource, "add up to %s %s, more than its own %s", formatNumber(sums[kindAbsolute]), resource, formatNumber(most.Value))
			return
		}
	}
}

func (r capacityReader) blameSum(q *api.QueueConfig, label, resource, format string, args ...any) {
	key := labelKey(label, "capacity")
	at := r.keysOf(q.Children[0].Path).get(key)
	var parts []string
	for _, child := range q.Children {
		parts = append(parts, child.Name+"="+formatNumber(shareOf(guaranteeOn(child, label), resource).GetValue()))
		if s := r.keysOf(child.Path).get(key); !s.found && at.found { // A forgotten key is the likeliest cause.
			at = s
		}
	}
	at.failf("the capacities under %s (%s) %s; change them so that they do add up", q.Path, conf.Shorten(strings.Join(parts, ", ")), fmt.Sprintf(format, args...))
}
