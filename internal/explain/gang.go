package explain

import (
	"fmt"

	"github.com/clew/clew/api"
)

// ofGang words the causes whose figures are a gang's own. It returns nothing for the others.
func ofGang(w *api.Wait, raise string) (why, remedy string) {
	gang := w.GetGang()
	if gang == nil && w.GetReason() != api.WaitReason_WAIT_REASON_GANG_TOO_LARGE {
		return "", ""
	}
	used, limit, need := amount(w.GetUsed(), w), amount(w.GetLimit(), w), amount(w.GetNeed(), w)
	switch w.GetReason() {
	case api.WaitReason_WAIT_REASON_GANG_TOO_LARGE:
		return tooLarge(w, raise)
	case api.WaitReason_WAIT_REASON_NODES_FULL:
		why = fmt.Sprintf("the nodes%s have room for %d of them: it needs %s, and %d of %s are in use", labelled(w), gang.GetRoom(), need, w.GetUsed(), limit)
		remedy = untilRoom(w)
	case api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM:
		why, remedy = fmt.Sprintf("queue %s uses %s of its maximum of %s%s, and the gang needs %s more", w.GetQueue(), used, limit, onLabel(w), need), raise
	case api.WaitReason_WAIT_REASON_USER_AT_LIMIT:
		why, remedy = fmt.Sprintf("user %s holds %s in queue %s, where one user's limit is %s, and the gang needs %s more", w.GetUser(), used, w.GetQueue(), limit, need), raise
	default:
		return "", ""
	}
	if gang.GetHolding() {
		why += "; room is kept for it as it comes free"
	}
	return why, remedy
}

func tooLarge(w *api.Wait, raise string) (why, remedy string) {
	gang, limit := w.GetGang(), amount(w.GetLimit(), w)
	bound := fmt.Sprintf("the nodes%s that it may use have", labelled(w))
	figures := "the nodes have " + limit
	switch gang.GetBound() {
	case api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM:
		bound, figures = "queue "+w.GetQueue()+" has", "the queue's maximum"+onLabel(w)+" is "+limit
	case api.WaitReason_WAIT_REASON_USER_AT_LIMIT:
		bound, figures = "user "+w.GetUser()+" has", "one user's limit in queue "+w.GetQueue()+" is "+limit
	default:
		raise = ""
	}
	why = fmt.Sprintf("it can never fit: even with nothing else running, %s room for %d of them. It needs %s, and %s", bound, gang.GetRoom(), amount(w.GetNeed(), w), figures)
	if w.GetUsed() > 0 {
		why += ", of which its own master holds " + amount(w.GetUsed(), w)
	}
	if raise == "" {
		return why, "add nodes, or ask for less"
	}
	return why, raise + ", or ask for less"
}
