package cluster

// In a large cluster little of what a grant reads is in the processor's cache, and Apply would wait
// for each part in turn. The Fetch methods read the same parts side by side, so that the waits
// overlap. They change nothing, and their results mean nothing: a read that is not used would be
// compiled away.

// Fetch reads what a grant of the demand needs, of it and of its application.
func (d *Demand) Fetch() (sum int64) {
	app, record := d.App, d.Record
	about, session := app.Record, app.Session
	if session == nil || len(record.Batches) == 0 {
		return 0
	}
	sum = d.Size[MaxResources-1] + d.Key.RequestID + int64(len(app.nodes)) + app.Allocated[MaxResources-1]
	sum += int64(record.Count) + about.ContainersGranted + int64(about.State) + int64(len(about.Queue))
	sum += int64(session.LastNotice) + int64(len(session.Notices))
	return sum + int64(record.Batches[0].Count) + about.Attempts[len(about.Attempts)-1].Containers
}

// Fetch reads what a grant on the node needs.
func (n *Node) Fetch() int64 {
	return int64(n.Record.State) + n.Capacity[Memory] + n.Allocated[Memory] + n.Allocated[MaxResources-1]
}
