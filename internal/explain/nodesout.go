package explain

import (
	"fmt"
	"strings"

	"github.com/clew/clew/api"
)

// withNodesOut adds to a wait's cause the nodes that are there and take no work, where those may be to blame.
func withNodesOut(w *api.Wait) (why, remedy string) {
	present := w.GetNodes() + w.GetUnhealthyNodes() + w.GetDecommissioningNodes()
	var out []string
	add := func(nodes int32, state string) {
		if nodes == 1 {
			out = append(out, fmt.Sprintf("1 of %d nodes is %s", present, state))
		} else if nodes > 1 {
			out = append(out, fmt.Sprintf("%d of %d nodes are %s", nodes, present, state))
		}
	}
	add(w.GetUnhealthyNodes(), "unhealthy")
	add(w.GetDecommissioningNodes(), "decommissioning")
	if why, remedy = cause(w); len(out) == 0 {
		return why, remedy
	}
	switch w.GetReason() {
	case api.WaitReason_WAIT_REASON_NO_NODES:
		return strings.Join(out, " and "), "clew node -list -all gives the details"
	case api.WaitReason_WAIT_REASON_QUEUE_APPLICATION_LIMIT, api.WaitReason_WAIT_REASON_USER_APPLICATION_LIMIT:
		return why, remedy
	}
	return why + " (" + strings.Join(out, " and ") + ")", remedy
}
