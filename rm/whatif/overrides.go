package whatif

import (
	"maps"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// arrive plans a node's registration with the label and the resources that it has in the record. To a replay, an
// administrator's change of either is one more registration, which also suits a node that it has left out.
func (r *reader) arrive(node *cluster.Node) {
	if spec := node.Record.GetSpec(); node.Present() {
		r.census.arrive(spec)
		r.plan(&api.Event{Body: &api.Event_NodeRegistered{NodeRegistered: &api.NodeRegistered{Spec: spec}}}, nil)
	}
}

func (r *reader) relabel(labels map[string]string) {
	for _, id := range slices.Sorted(maps.Keys(r.state.Nodes)) {
		_, byID := labels[string(id)]
		if _, byHost := labels[id.Host()]; byID || byHost {
			r.arrive(r.state.Nodes[id])
		}
	}
}

// addLabels gives a replay under other files the labels that administrators added in the record. Those files win.
func (r *replay) addLabels(recorded *api.Config) {
	for _, label := range recorded.GetLabels() {
		if label.GetAdded() {
			_, _ = r.core.AddLabels(operator, &api.AddLabelsRequest{Labels: []*api.LabelConfig{label}})
		}
	}
}

// givenUp reports whether an attempt was ended for its master's silence, or by a user.
func givenUp(ended *api.Event) bool {
	return ended.GetCause() == api.Cause_CAUSE_TIMEOUT || ended.GetCause() == api.Cause_CAUSE_REQUEST
}
