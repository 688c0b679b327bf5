package sim

import (
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// gangGranted requires that no other grant comes between those of a gang.
func (a *audit) gangGranted(e *api.ContainerGranted) {
	for _, app := range a.state.SortedApps() {
		for _, d := range app.Demands {
			begun := slices.ContainsFunc(app.Gang(d.Record.GetGrantedGang()), func(c *cluster.Container) bool { return !c.Stopping() })
			switch own := app.ID.String() == appOf(e.GetContainerId()); {
			case begun && !own:
				a.w.fail(exactlyOnce, "%s is granted while %s has a part of its gang", e.GetContainerId(), app.ID)
			case begun && d.Record.GetCount() == 1:
				a.w.saw(wholeGang)
			}
		}
	}
}
