package core

import (
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
)

// maxSavedBytes keeps a save well inside one commit, and the live state small.
const maxSavedBytes = 256 << 10

// SealState checks and seals what a master wants saved, off the loop.
func SealState(key auth.Key, app cluster.AppID, request *api.SaveStateRequest) (*api.SavedState, error) {
	spec := &api.LaunchSpec{Credentials: request.GetState(), Files: request.GetFiles()}
	if size := len(request.GetState()) + proto.Size(&api.LaunchSpec{Files: spec.GetFiles()}); size > maxSavedBytes {
		return nil, invalid("the state to save takes %d bytes, and the limit is %d; keep the bulk in a file", size, maxSavedBytes)
	}
	sealed, err := key.Seal(spec, app.String())
	return &api.SavedState{Revision: request.GetRevision(), Sealed: sealed}, err
}

// SaveState keeps a master's state for later attempts, unless it is a repeat or was overtaken.
func (c *Core) SaveState(id cluster.AttemptID, saved *api.SavedState) (*api.SaveStateResponse, error) {
	app, err := c.registeredApp(id)
	if err == nil {
		err = c.state.Require("master_state_saved", "saving a master's state")
	}
	if err != nil {
		return nil, err
	}
	if saved.GetRevision() > app.Saved.GetRevision() {
		c.emit(masterActor(app), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_MasterStateSaved{
			MasterStateSaved: &api.MasterStateSaved{AttemptId: id.String(), Saved: saved},
		}})
	}
	return &api.SaveStateResponse{}, nil
}

func (c *Core) savedState(app *cluster.App) []byte {
	sealed := app.Saved.GetSealed()
	spec, err := c.keyNamed(sealed.GetKeyId()).Unseal(sealed, app.Record.GetId())
	if err != nil {
		panic(err) // The key was checked against the log at start.
	}
	return spec.GetCredentials()
}
