package cluster

import "github.com/clew/clew/internal/prefetch"

// In a large cluster little of what a grant touches is in the processor's cache, and Apply would
// wait for each part in turn. A trail says where the parts lay when it was made, so that they can
// be fetched ahead and side by side. One that is out of date is slower, and no less safe.
type (
	// DemandTrail is the trail of a demand and its application.
	DemandTrail [22]prefetch.Address
	// NodeTrail is the trail of a node's record and its list of containers.
	NodeTrail [2]prefetch.Address
)

// Trail returns the trail of a demand whose count is above 0.
func (d *Demand) Trail() DemandTrail {
	app, record, about := d.App, d.Record, d.App.Record
	batch, attempt := &record.Batches[0], &about.Attempts[len(about.Attempts)-1]
	return DemandTrail{
		prefetch.Of(d), prefetch.Of(&d.Key), prefetch.Of(&record.Key), prefetch.Of(&record.Strict), prefetch.Of(&record.Batches),
		prefetch.Of(app), prefetch.Of(&app.Containers), prefetch.Of(&app.Allocated), prefetch.Of(&app.Allocated[MaxResources-1]),
		prefetch.Of(&about.State), prefetch.Of(&about.Queue), prefetch.Of(&about.Attempts), prefetch.Of(&about.ContainersGranted),
		prefetch.Of(attempt), prefetch.Of(&(*attempt).Containers), prefetch.Of(batch), prefetch.Of(*batch),
		prefetch.Of(&app.Session.Notices), prefetch.Of(&app.Session.LastNotice),
		prefetch.End(app.Session.Notices), prefetch.End(app.Containers), prefetch.End(app.nodes),
	}
}

// Trail returns the node's trail.
func (n *Node) Trail() NodeTrail { return NodeTrail{prefetch.Of(n.Record), prefetch.End(n.Containers)} }
