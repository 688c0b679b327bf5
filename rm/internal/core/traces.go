package core

import "github.com/clew/clew/api"

// NoteExported logs how far spans have been exported, for the leaders to come.
func (c *Core) NoteExported(note *api.TracesExported) {
	if note.GetThroughSlot() > c.state.Cluster.GetExportedSlot() {
		c.emit(managerActor, api.Cause_CAUSE_HOUSEKEEPING, &api.Event{Body: &api.Event_TracesExported{TracesExported: note}})
	}
}
