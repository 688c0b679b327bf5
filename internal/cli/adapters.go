package cli

import (
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/hadoop/ipc"
)

// managerAdapters returns what a manager serves beside its own protocol. Nobody else calls a private one.
func managerAdapters(private bool) []adapter.OnManager {
	if private {
		return nil
	}
	return []adapter.OnManager{ipc.OnManager, restRoutes}
}
