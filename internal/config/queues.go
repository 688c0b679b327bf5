package config

import (
	"iter"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	defaultQueue = "root.default"

	maxQueues      = 50_000 // Templates count too.
	maxQueueDepth  = 20
	maxNameBytes   = 255
	maxRules       = 10_000
	maxConfigBytes = 16 << 20 // With variables expanded and inherited lists copied into each queue.
)

// spend counts bytes against maxConfigBytes, and reports whether they fit.
func (r *reader) spend(cause setting, bytes int) bool {
	before := r.bytes
	if r.bytes += bytes; r.bytes > maxConfigBytes && before <= maxConfigBytes {
		cause.failf("the resolved configuration passes the limit of %d MiB; use fewer queues, or groups in place of long lists of users", maxConfigBytes>>20)
	}
	return r.bytes <= maxConfigBytes
}

// admit counts a queue, which has no children yet, against the limits, and reports whether to go on.
func (r *reader) admit(cause setting, q *api.QueueConfig) bool {
	if r.queues++; r.queues == maxQueues+1 {
		cause.failf("more than %d queues and templates; declare fewer", maxQueues)
	}
	if strings.Count(q.Path, ".") > maxQueueDepth {
		cause.failf("queues nest more than %d deep; flatten the tree", maxQueueDepth)
		return false
	}
	return r.spend(cause, proto.Size(q)) && r.queues <= maxQueues
}

func (r *reader) exhausted() bool { return r.queues > maxQueues || r.bytes > maxConfigBytes }

func (s setting) checkQueueName(name string) bool {
	switch {
	case name == "" || len(name) > maxNameBytes:
		s.failf("a queue's name must have 1 to %d bytes; rename it", maxNameBytes)
	case strings.Contains(name, "."):
		s.failf("the queue name %q holds a dot; declare each level under its parent", name)
	case strings.ContainsAny(name, "%*") || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		s.failf("the queue name %q holds %%, *, a line break or an invisible character; remove it, and divide names by commas", name)
	default:
		return true
	}
	return false
}

// submitters reads a queue's submit ACL, and adds its administrators and whoever may submit to its parent.
func (s setting) submitters(q, parent *api.QueueConfig) *api.Acl {
	own := s.acl(q.Path == "root")
	switch {
	case !s.found || own.Everyone:
	case parent.GetSubmitAcl().GetEveryone():
		s.warnf("this keeps nobody out, because everyone may submit to the queue above; set the submit and administer ACLs from root down to one blank, or to names")
	case q.AdministerAcl.GetEveryone():
		s.warnf("this keeps nobody out, because the queue's administer ACL is *, and administrators may submit; set that to one blank, or to names")
	}
	return unionACL(parent.SubmitAcl, q.AdministerAcl, own)
}

// declared yields a queue and all that are declared below it, parents first.
func declared(q *api.QueueConfig) iter.Seq[*api.QueueConfig] {
	return func(yield func(*api.QueueConfig) bool) {
		var walk func(*api.QueueConfig) bool
		walk = func(q *api.QueueConfig) bool {
			if !yield(q) {
				return false
			}
			for _, child := range q.Children {
				if !walk(child) {
					return false
				}
			}
			return true
		}
		if q != nil {
			walk(q)
		}
	}
}

// queueIndex finds declared queues.
type queueIndex struct {
	byPath map[string]*api.QueueConfig
	byName map[string][]*api.QueueConfig
}

func indexQueues(root *api.QueueConfig) queueIndex {
	index := queueIndex{map[string]*api.QueueConfig{}, map[string][]*api.QueueConfig{}}
	for q := range declared(root) {
		index.byPath[q.Path] = q
		index.byName[q.Name] = append(index.byName[q.Name], q)
	}
	return index
}

// resolve returns the queue at a path, or else the template from which it would be made, or nil.
func (index queueIndex) resolve(path string, parent bool) *api.QueueConfig {
	if q := index.byPath[path]; q != nil {
		return q
	}
	dot := strings.LastIndex(path, ".")
	if dot < 0 || strings.Count(path, ".") > 2*maxQueueDepth {
		return nil
	}
	above := index.resolve(path[:dot], true)
	if parent {
		return above.GetParentTemplate()
	}
	return above.GetLeafTemplate()
}

// specifiedRule uses the queue that the application names, and refuses one that cannot be used.
func specifiedRule(create bool) *api.PlacementRule {
	rule := lastRule("%specified", create)
	rule.Source = "the queue that the application names"
	return rule
}

func lastRule(queue string, create bool) *api.PlacementRule {
	return &api.PlacementRule{
		Match: &api.Acl{Everyone: true}, Queue: queue, Create: create, CreateParents: create,
		Fallback: api.PlacementFallback_PLACEMENT_FALLBACK_REJECT, Source: "the default queue",
	}
}

func (r *reader) addRule(cause setting, rule *api.PlacementRule) {
	rule.Source = conf.Shorten(rule.Source)
	if len(r.cluster.PlacementRules) == maxRules {
		cause.failf("more than %d placement rules; use groups, or variables such as %%user", maxRules)
		return
	}
	r.cluster.PlacementRules = append(r.cluster.PlacementRules, rule)
}
