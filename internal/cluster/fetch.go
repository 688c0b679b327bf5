package cluster

import "github.com/clew/clew/api"

// In a large cluster little of what a grant reads is in the processor's cache, and Apply would wait
// for each part in turn. The Fetch methods read the same parts side by side, so that the waits
// overlap. They change nothing, and their results mean nothing: a read that is not used would be
// compiled away.

// Trail is where the parts of a demand and of its application lie, so that none has to be reached
// through another. One that is out of date is slower, and no less safe.
type Trail struct {
	demand   *Demand
	record   *api.Demand
	app      *App
	about    *api.Application
	session  *api.Session
	attempt  *api.Attempt
	batch    *api.Demand_Batch
	attempts **api.Attempt
	batches  **api.Demand_Batch
}

// Trail returns the trail of a demand whose count is above 0.
func (d *Demand) Trail() Trail {
	app := d.App
	attempts, batches := &app.Record.Attempts[len(app.Record.Attempts)-1], &d.Record.Batches[0]
	return Trail{d, d.Record, app, app.Record, app.Session, *attempts, *batches, attempts, batches}
}

// Fetch reads what a grant of the demand needs.
func (t *Trail) Fetch() int64 {
	sum := t.demand.Size[Memory] + t.demand.Key.RequestID + int64(t.record.Count) + int64(len(t.record.Batches)) + int64(t.batch.Count)
	sum += t.app.ID.Cluster + int64(len(t.app.nodes)) + t.app.Allocated[MaxResources-1]
	sum += t.about.ContainersGranted + int64(t.about.State) + int64(len(t.about.Queue)) + int64(len(t.about.Attempts))
	sum += t.attempt.Containers + int64(t.session.LastNotice) + int64(len(t.session.Notices))
	return sum + fetch(t.attempts) + fetch(t.batches) + fetchLast(t.app.nodes) + fetchLast(t.app.Containers) + fetchLast(t.session.Notices)
}

// Fetch reads what a grant on the node needs.
func (n *Node) Fetch() int64 {
	return int64(n.Record.State) + n.Capacity[Memory] + n.Allocated[Memory] + n.Allocated[MaxResources-1] + fetchLast(n.Containers)
}

func fetch[T any](place **T) (present int64) {
	if *place != nil {
		present = 1
	}
	return present
}

// fetchLast reads the end of a list, to which a grant appends.
func fetchLast[T any](list []*T) int64 {
	if len(list) == 0 {
		return 0
	}
	return fetch(&list[len(list)-1])
}
