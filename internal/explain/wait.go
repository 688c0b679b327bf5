// Package explain puts into plain words why an application waits, waited, failed or was preempted.
// It decides nothing. Whatever a user wrote is escaped, so each result is one printable line.
package explain

import (
	"fmt"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

const memory = "memory-mb"

// Reason returns a short label for a reason, such as "nodes_full". Labels never change.
func Reason(reason api.WaitReason) string {
	name, known := api.WaitReason_name[int32(reason)]
	if !known || reason == api.WaitReason_WAIT_REASON_UNSPECIFIED {
		return "unknown"
	}
	return strings.ToLower(strings.TrimPrefix(name, "WAIT_REASON_"))
}

// Wait returns one sentence with the rule that binds, its figures, and what would change it. It is empty for nil.
func Wait(w *api.Wait) string {
	if w == nil {
		return ""
	}
	subject := "A container"
	if w.GetMaster() {
		subject = "The master"
	}
	size := cluster.Describe(w.GetAsk())
	if gang := w.GetGang(); gang != nil {
		subject, size = "A gang of "+count(int64(gang.GetMembers()), "container"), size+" each"
	}
	why, remedy := withNodesOut(w)
	if remedy != "" {
		why += "; " + remedy
	}
	return text.Line(fmt.Sprintf("%s (%s) waits because %s.", subject, size, why))
}

func cause(w *api.Wait) (why, remedy string) {
	used, limit, need := amount(w.GetUsed(), w), amount(w.GetLimit(), w), amount(w.GetNeed(), w)
	queue, user := "queue "+w.GetQueue(), "user "+w.GetUser()
	raise := ""
	if w.GetSetting() != "" {
		raise = "to change that, raise " + setting(w)
	}
	if why, remedy = ofGang(w, raise); why != "" {
		return why, remedy
	}
	switch w.GetReason() {
	case api.WaitReason_WAIT_REASON_NO_NODES:
		return "0 nodes are registered", "start one with clew nm"
	case api.WaitReason_WAIT_REASON_NO_NODE_FITS:
		why = fmt.Sprintf("no node%s can hold it: it needs %s, and the largest has %s", labelled(w), need, limit)
		if w.GetUsed() > 0 {
			why += ", of which the application's own master holds " + used
		}
		return why, "add a larger node, or ask for less"
	case api.WaitReason_WAIT_REASON_NO_NODE_MATCHES:
		return unmatched(w)
	case api.WaitReason_WAIT_REASON_NODES_FULL:
		return full(w)
	case api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM:
		return fmt.Sprintf("%s uses %s of its maximum of %s%s, and this needs %s more", queue, used, limit, onLabel(w), need), raise
	case api.WaitReason_WAIT_REASON_USER_AT_LIMIT:
		return fmt.Sprintf("%s holds %s in %s, where one user's limit is %s", user, used, queue, limit), raise
	case api.WaitReason_WAIT_REASON_QUEUE_MASTER_LIMIT:
		if raise == "" {
			raise = "it starts when another application ends or a node joins"
		}
		return fmt.Sprintf("masters in %s hold %s of the %s that masters may have, and this needs %s more", queue, used, limit, need), raise
	case api.WaitReason_WAIT_REASON_USER_MASTER_LIMIT:
		return fmt.Sprintf("the masters of %s in %s hold %s of the %s that one user's may have, and this needs %s more", user, queue, used, limit, need), raise
	case api.WaitReason_WAIT_REASON_QUEUE_APPLICATION_LIMIT:
		return fmt.Sprintf("%s runs %s, and its limit is %d", queue, count(w.GetUsed(), "application"), w.GetLimit()), raise
	case api.WaitReason_WAIT_REASON_USER_APPLICATION_LIMIT:
		return fmt.Sprintf("%s runs %s, and that user's limit is %d", user, count(w.GetUsed(), "application"), w.GetLimit()), raise
	case api.WaitReason_WAIT_REASON_LOCALITY:
		return "the hosts and racks that it prefers have no room", "it takes another node after " + w.GetSetting() + " and clew.locality.rack-delay"
	case api.WaitReason_WAIT_REASON_RESERVED:
		other := w.GetOtherApplicationId()
		if other == "" {
			other = "another application"
		}
		return "the room that it would fit is kept for " + other + ", which is ahead of it", ""
	case api.WaitReason_WAIT_REASON_PREEMPTING:
		if w.GetSetting() != "" {
			remedy = "they have the time that " + w.GetSetting() + " gives them to end"
		}
		return "containers of other applications are being preempted to make room for it", remedy
	}
	return "of a reason that only a newer clew can name", ""
}

func unmatched(w *api.Wait) (why, remedy string) {
	switch {
	case w.GetFree() != nil:
		return "its blacklist, or the hosts and racks that it insists on, rule out every node" + labelled(w) + " that could hold it", "its master must relax them"
	case w.GetLabel() != "":
		return "no registered node has the label " + w.GetLabel(), "start one with clew nm --label " + w.GetLabel()
	}
	return "it names no label, and every registered node has one that it may not borrow", "ask for a label, or start a node without one"
}

func full(w *api.Wait) (why, remedy string) {
	figures := fmt.Sprintf("the emptiest has %s, and %d of %s are in use", cluster.Describe(w.GetFree()), w.GetUsed(), amount(w.GetLimit(), w))
	switch {
	case w.GetResource() == "":
		why = fmt.Sprintf("no node%s that it may use has room", labelled(w))
	case w.GetResource() == memory || w.GetLimit()-w.GetUsed() < w.GetNeed():
		why = fmt.Sprintf("no node%s has %s free: %s", labelled(w), amount(w.GetNeed(), w), figures)
	default: // The emptiest is so by its memory, and another may have this resource free.
		why = fmt.Sprintf("no node%s has room for all of it at once: %s", labelled(w), figures)
	}
	return why, untilRoom(w)
}

// untilRoom says what would bring room on the nodes.
func untilRoom(w *api.Wait) string {
	if w.GetSetting() != "" {
		change := w.GetSetting() + "=true"
		switch key := w.GetSetting(); {
		case strings.HasPrefix(key, "yarn.scheduler.fair."):
			change += ", with a preemption time-out in the allocation file,"
		case strings.HasSuffix(key, ".disable_preemption"):
			change = key + "=false"
		case strings.HasSuffix(key, ".allowPreemptionFrom"):
			change = "setting " + setting(w) + " to true"
		case strings.HasSuffix(key, ".fairSharePreemptionTimeout"):
			change = "setting " + setting(w)
		}
		return fmt.Sprintf("queue %s is below its share, which %s would let it take back", w.GetQueue(), change)
	}
	return "it runs when containers end or a node joins"
}

// setting words a key. Those of Fair's allocation file come as an element, after its owner if it has one.
func setting(w *api.Wait) string {
	key := w.GetSetting()
	dot := strings.LastIndexByte(key, '.')
	if dot < 0 {
		return key + " in the allocation file"
	}
	if !strings.HasPrefix(key, "root.") && !strings.HasPrefix(key, "user.") {
		return key
	}
	owner := key[:dot]
	if user, ok := strings.CutPrefix(owner, "user."); ok {
		owner = "user " + user
	}
	return fmt.Sprintf("%s of %s in the allocation file", key[dot+1:], owner)
}

func amount(value int64, w *api.Wait) string {
	switch w.GetResource() {
	case memory:
		return fmt.Sprintf("%d MB", value)
	case "vcores":
		return count(value, "vcore")
	}
	return fmt.Sprintf("%d %s", value, w.GetResource())
}

func count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func labelled(w *api.Wait) string {
	switch {
	case w.GetLabel() != "":
		return " labelled " + w.GetLabel()
	case w.GetLabelledNodes() > 0:
		return " without a label"
	}
	return ""
}

func onLabel(w *api.Wait) string {
	if w.GetLabel() == "" {
		return ""
	}
	return " on nodes" + labelled(w)
}
