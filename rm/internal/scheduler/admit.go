package scheduler

import (
	"cmp"
	"math"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// Admission is the terms on which an application is accepted.
type Admission struct {
	Queue      string // A full path. The queue may not exist until the application does.
	Priority   int32
	LifetimeMs int64 // 0 means no limit.
	Label      string
}

func denied(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, format, args...)
}

// Admit decides where a submission goes, and changes nothing. An error is of the kind REJECTED or DENIED.
func (s *Scheduler) Admit(user User, submission *api.Submission) (Admission, error) {
	at, err := s.place(user, submission)
	if err != nil {
		return Admission{}, err
	}
	if err := s.checkEntry(at, user, user.Name); err != nil {
		return Admission{}, err
	}
	if most := s.config.MaxApplications; most != nil && s.unfinished >= int(*most) {
		return Admission{}, rejected("the cluster has its limit of %d unfinished applications; submit again later, or raise %smaximum-applications", *most, capacityPrefix)
	}
	config := at.config
	admission := Admission{
		Queue: at.path, Label: cmp.Or(submission.GetLabel(), config.GetDefaultLabel()),
		LifetimeMs: cmp.Or(max(0, submission.GetLifetimeMs()), config.GetDefaultLifetimeMs()),
	}
	if most := config.GetMaxLifetimeMs(); most > 0 && (admission.LifetimeMs == 0 || admission.LifetimeMs > most) {
		admission.LifetimeMs = most
	}
	for _, label := range []string{admission.Label, submission.GetMasterLabel()} {
		if problem := s.labelProblem(at.path, config, label); problem != "" {
			return Admission{}, rejected("%s", problem)
		}
	}
	admission.Priority, err = s.capPriority(user, at.path, config, submission.Priority)
	return admission, err
}

// checkEntry checks that a leaf takes one more application of an owner, at a user's request.
func (s *Scheduler) checkEntry(at site, user User, owner string) error {
	if !Allows(at.config.GetSubmitAcl(), user) {
		return denied("user %s may not submit to %s; name another queue, or add the user to %s", user.Name, at.path,
			s.byPolicy(s.capacityKey(at.path, "acl_submit_applications"), s.fairKey(at.path, "aclSubmitApps")))
	}
	if at.config.GetStopped() {
		return rejected("%s is stopped and takes no new applications; name another queue, or set its state to RUNNING", at.path)
	}
	if at.config.MaxApplications == nil {
		return nil
	}
	most := int64(at.config.GetMaxApplications())
	if at.config.GetScaleMaxApplications() {
		most = min(most, max(1, floor(float64(most)*s.bestFraction(at))))
	}
	var has, owned int
	if at.missing == 0 {
		has, owned = at.nearest.unfinished, at.nearest.byUser[owner]
	}
	key := s.capacityKey(at.path, "maximum-applications")
	if int64(has) >= most {
		return rejected("%s has its limit of %d unfinished applications; submit again later, or raise %s", at.path, most, key)
	}
	if rule := at.config.GetUserLimit(); rule != nil && rule.Factor != nil {
		if own := max(1, floor(float64(most)*rule.GetMinimumPercent()/100*rule.GetFactor())); int64(owned) >= own {
			return rejected("user %s has the limit of %d unfinished applications in %s; submit again later, or raise %s", owner, own, at.path, key)
		}
	}
	return nil
}

// bestFraction returns the largest part of any label's memory that a leaf is guaranteed. A leaf
// with no guarantee, or with one that cannot be told while there is no node, is not scaled down.
func (s *Scheduler) bestFraction(at site) (best float64) {
	const anySize = 1 << 40
	labels := []string{""}
	for label := range at.config.GetLabelCapacities() {
		labels = append(labels, label)
	}
	for _, label := range labels {
		total := float64(anySize)
		if p := s.partitions[label]; p != nil && p.total[cluster.Memory] > 0 {
			total = float64(p.total[cluster.Memory])
		}
		amount := func(config *api.QueueConfig) *api.Amount {
			return amountOf(capacityOn(config, label).GetGuarantee(), s.state.Names().Name(cluster.Memory))
		}
		var guarantee func(parent *queue, config *api.QueueConfig, exists bool) float64
		guarantee = func(parent *queue, config *api.QueueConfig, exists bool) float64 {
			if parent == nil {
				return total
			}
			if total == anySize && amount(config).GetKind() == absoluteAmount {
				return 0
			}
			var claims siblingClaims
			for _, sibling := range parent.children {
				claims.add(amount(sibling.config))
			}
			if !exists {
				claims.add(amount(config))
			}
			return claims.partOf(guarantee(parent.parent, parent.config, true), amount(config))
		}
		switch q := at.nearest; at.missing {
		case 0:
			best = max(best, guarantee(q.parent, q.config, true)/total)
		case 1:
			best = max(best, guarantee(q, at.config, false)/total)
		}
	}
	return cmp.Or(best, 1)
}

func (s *Scheduler) capPriority(user User, path string, config *api.QueueConfig, asked *int32) (int32, error) {
	priority, entries := config.GetDefaultApplicationPriority(), config.GetPriorityAcls()
	if asked != nil {
		priority = *asked
	} else if at := slices.IndexFunc(entries, func(e *api.PriorityAcl) bool { return e.DefaultPriority != nil && names(e.GetAcl(), user) }); at >= 0 {
		priority = entries[at].GetDefaultPriority()
	}
	priority = min(priority, s.config.GetMaxPriority())
	permits := func(e *api.PriorityAcl) bool { return e.GetMaxPriority() >= priority && names(e.GetAcl(), user) }
	if len(entries) > 0 && user.CheckACLs && !user.Admin && !slices.ContainsFunc(entries, permits) {
		return 0, denied("user %s may not use priority %d in %s; ask for a lower one, or change %s",
			user.Name, priority, path, s.capacityKey(path, "acl_application_max_priority"))
	}
	return priority, nil
}

// CapPriority returns the priority that an application gets if a user asks for this one.
func (s *Scheduler) CapPriority(user User, app *cluster.App, priority int32) (int32, error) {
	path := app.Record.GetQueue()
	return s.capPriority(user, path, s.leafConfig(path), &priority)
}

// CapDeadline returns the deadline that an application gets if it asks for this one. 0 is none.
func (s *Scheduler) CapDeadline(app *cluster.App, deadlineMs int64) int64 {
	most := s.leafConfig(app.Record.GetQueue()).GetMaxLifetimeMs()
	if most == 0 {
		return deadlineMs
	}
	return min(cmp.Or(deadlineMs, math.MaxInt64), app.Record.GetSubmittedMs()+most)
}

// CheckMove returns the full path of the leaf that a user names, if the application may move there.
// Whether the user may touch the application at all is for the caller to check.
func (s *Scheduler) CheckMove(user User, app *cluster.App, queue string) (path string, err error) {
	at, err := s.usable(queue, false, false)
	if err != nil {
		return "", err
	}
	a := s.apps[app]
	if a == nil || a.finished {
		return "", api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "%s has finished, so it cannot move", app.ID)
	}
	if at.nearest == a.queue {
		return at.path, nil
	}
	if err := s.checkEntry(at, user, app.Record.GetUser()); err != nil {
		return "", err
	}
	largest := s.configuredMaximum(at.config)
	for k := range s.asksOf(a) {
		if r := lacking(&k.size, &resources{}, &largest); r >= 0 {
			return "", rejected("%s asks for containers of %d %s, and the largest in %s is %d; choose another queue",
				app.ID, k.size[r], s.state.Names().Name(r), at.path, largest[r])
		}
	}
	for q := at.nearest; a.runnable && !q.quotas[0].contains(a.queue.quotas[0]); q = q.parent {
		if q.slots.isFull() {
			return "", rejected("%s runs as many applications as it may, which is %d; move this one when another has finished", q.path, *q.slots.limit)
		}
	}
	for _, st := range a.stakes {
		if err := s.checkRoomToMove(st, at); err != nil {
			return "", err
		}
	}
	return at.path, nil
}

func (s *Scheduler) checkRoomToMove(st *stake, to site) error {
	p := st.pool
	if problem := s.labelProblem(to.path, to.config, p.partition.label); problem != "" && !p.borrows {
		return rejected("%s", problem)
	}
	s.resize()
	for q := to.nearest.quotas[p.number]; !q.contains(st.leaf); q = q.above {
		if q.limit == nil {
			continue
		}
		if r := lacking(new(s.state.Counted(st.used)), &q.used, q.limit); r >= 0 {
			return rejected("%s holds %d %s, which would take %s from %d past its maximum of %d; choose another queue, or move it when it holds less",
				st.app.source.ID, st.used[r], s.state.Names().Name(r), q.queue.path, q.used[r], q.limit[r])
		}
	}
	return nil
}
