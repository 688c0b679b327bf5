package scheduler

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/clew/clew/api"
)

const (
	maxQueueNameBytes = 255
	// maxLeavesListed keeps a message about an unknown queue readable.
	maxLeavesListed = 20
)

func rejected(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_REJECTED, format, args...)
}

// place chooses the queue of a new application.
func (s *Scheduler) place(user User, submission *api.Submission) (site, error) {
	specified := strings.TrimSpace(submission.GetQueue())
	if specified == "default" {
		specified = ""
	}
	for _, rule := range s.config.GetPlacementRules() {
		if !names(rule.GetMatch(), user) || rule.GetOnlyIfUnspecified() && specified != "" ||
			rule.GetApplicationName() != "" && rule.GetApplicationName() != submission.GetName() ||
			specified == "" && strings.Contains(rule.GetQueue(), "%specified") {
			continue
		}
		if rule.GetReject() {
			return site{}, rejected("the placement rule %q rejects this application of user %s; name a queue that an earlier rule accepts, or change the rules. %s",
				rule.GetSource(), user.Name, s.listLeaves())
		}
		at, err := s.follow(rule, user, submission.GetName(), specified)
		if err == nil {
			return at, nil
		}
		hopeless := rule.GetQueue() == "%specified" && (at.config.GetParent() || !validPath(specified))
		switch fallback := rule.GetFallback(); {
		case hopeless || fallback == api.PlacementFallback_PLACEMENT_FALLBACK_REJECT:
			return site{}, err
		case fallback == api.PlacementFallback_PLACEMENT_FALLBACK_DEFAULT_QUEUE:
			if at, defaultErr := s.usable(rule.GetDefaultQueue(), false, false); defaultErr == nil {
				return at, nil
			}
			return site{}, err
		}
	}
	return site{}, rejected("no placement rule gives user %s a queue; name one. %s", user.Name, s.listLeaves())
}

// follow fills in a rule's target, and returns it if applications can go there.
func (s *Scheduler) follow(rule *api.PlacementRule, user User, application, specified string) (site, error) {
	escape := func(value string) string { return strings.ReplaceAll(strings.TrimSpace(value), ".", "_dot_") }
	var parts []string
	for part := range strings.SplitSeq(rule.GetQueue(), ".") {
		value := part
		switch part {
		case "%specified":
			value = specified
		case "%user":
			value = escape(user.Name)
		case "%application":
			value = escape(application)
		case "%primary_group":
			if value = ""; len(user.Groups) > 0 {
				value = escape(user.Groups[0])
			}
		case "%secondary_group":
			value = ""
			for _, group := range user.Groups[min(1, len(user.Groups)):] {
				if path, err := s.fullPath(strings.Join(append(parts, escape(group)), ".")); err == nil && s.queues[path] != nil {
					value = escape(group)
					break
				}
			}
		}
		if value == "" {
			return site{}, rejected("the placement rule %q needs %s, and user %s has none; name a queue. %s", rule.GetSource(), part, user.Name, s.listLeaves())
		}
		parts = append(parts, value)
	}
	return s.usable(strings.Join(parts, "."), rule.GetCreate(), rule.GetCreateParents())
}

func validPath(path string) bool {
	for name := range strings.SplitSeq(path, ".") {
		if name == "" || len(name) > maxQueueNameBytes || name != strings.TrimSpace(name) || strings.ContainsAny(name, "%*") ||
			strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
			return false
		}
	}
	return true
}

// fullPath reads a queue's name as users write it.
func (s *Scheduler) fullPath(name string) (string, error) {
	if !validPath(name) {
		return "", rejected("%.100q is not a queue's name; join names of 1 to %d printable bytes, without %% or *, by dots", name, maxQueueNameBytes)
	}
	first, _, _ := strings.Cut(name, ".")
	switch named := s.named[first]; {
	case first == "root":
		return name, nil
	case !s.capacity() || len(named) == 0 || s.queues["root."+first] != nil:
		return "root." + name, nil
	case len(named) > 1:
		return "", rejected("%q may mean %s or %s; give the queue's full path", first, named[0].path, named[1].path)
	default:
		return named[0].path + name[len(first):], nil
	}
}

// usable returns the leaf with a name, if it exists or may be made.
func (s *Scheduler) usable(name string, create, createParents bool) (site, error) {
	path, err := s.fullPath(name)
	if err != nil {
		return site{}, err
	}
	at := s.locate(path)
	switch most := at.nearest.config.MaxChildren; {
	case at.missing == 0 && !at.isLeaf():
		return at, rejected("%s is a parent queue, and applications run only in leaves. %s", path, s.listLeavesOf(at.nearest))
	case at.missing == 0:
		return at, nil
	case !at.isLeaf() || !create || at.missing > 1 && !createParents:
		return site{}, rejected("there is no queue %.300s; name another, or add it to the configuration. %s", path, s.listLeaves())
	case most != nil && len(at.nearest.children) >= int(*most):
		return site{}, rejected("%s cannot be made, because %s has its limit of %d queues; use one of those, or wait until one is empty",
			path, at.nearest.path, *most)
	}
	return at, nil
}

func (s *Scheduler) listLeaves() string { return s.listLeavesOf(s.root) }

func (s *Scheduler) listLeavesOf(top *queue) string {
	var paths []string
	for q := range top.tree() {
		if q.leaf() && !q.config.GetStopped() {
			if len(paths) == maxLeavesListed {
				paths = append(paths, "and more")
				break
			}
			paths = append(paths, q.path)
		}
	}
	if len(paths) == 0 {
		return fmt.Sprintf("No leaf under %s takes applications now.", top.path)
	}
	return "The leaves are " + strings.Join(paths, ", ") + "."
}
