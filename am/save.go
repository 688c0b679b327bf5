package am

import (
	"context"
	"sync"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
)

// saves numbers a master's saves, so that one which the network held up cannot undo a later.
type saves struct {
	sync.Mutex
	revision uint64
}

// Save keeps up to 256 KiB in the log, sealed, and returns once that is durable. Later attempts find
// the newest in Registration().SavedState. The uploads among files stay in the store until the next
// Save. Each call costs a commit and stays in the log for ever, so save decisions, not progress.
// Save waits for a manager for as long as ctx allows.
func (m *Master) Save(ctx context.Context, state []byte, files ...*api.File) error {
	m.saves.Lock()
	defer m.saves.Unlock()
	m.saves.revision++
	request := &api.SaveStateRequest{Revision: m.saves.revision, State: state, Files: files}
	if err := rpc.CheckText(request); err != nil {
		return err
	}
	_, err := rpc.Call(ctx, callTimeout, rpc.Forever, rpc.Dial(m.peer, apiconnect.NewRecoveryServiceClient).SaveState, request)
	return err
}
