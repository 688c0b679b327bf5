package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
)

// maxLiveKeys bounds the signatures on each grant.
const maxLiveKeys = 4

// keyNamed returns a key that the log names. The empty id stands for the log's first. In a replay, which
// has no keyring, one key stands for all.
func (c *Core) keyNamed(id string) auth.Key {
	if c.keyring == nil || id == "" || id == c.state.Cluster.GetKeyId() {
		return c.key
	}
	key := c.keyring.Find(id)
	if key == nil {
		panic(fmt.Errorf("key %s is not at hand", id)) // A manager leads only with all of the log's.
	}
	return key
}

// liveKeys returns the keys that are not retired, oldest first.
func (c *Core) liveKeys() (keys auth.Keys) {
	for _, logged := range c.state.Cluster.GetAccess().GetKeys() {
		if logged.GetRetiredMs() == 0 {
			keys = append(keys, c.keyNamed(logged.GetId()))
		}
	}
	if keys == nil {
		return auth.Keys{c.key}
	}
	return keys
}

func (c *Core) keyIDOf(node *cluster.Node) string {
	return cmp.Or(node.Record.GetSpec().GetKeyId(), c.state.Cluster.GetKeyId())
}

// checkNodeKey makes a node whose key has been retired register again. Only under simple authentication
// does such a node get this far.
func (c *Core) checkNodeKey(node *cluster.Node) error {
	if c.keyring == nil {
		return nil
	}
	for _, key := range slices.Backward(c.state.Cluster.GetAccess().GetKeys()) {
		if key.GetId() == c.keyIDOf(node) && key.GetRetiredMs() != 0 {
			return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_REGISTERED, "the key of node %s has been retired", node.ID)
		}
	}
	return nil
}

// Access describes the keys, the revocations, and what would be refused if the old keys were retired now.
func (c *Core) Access() *api.GetAccessResponse {
	access, keys := c.state.Cluster.GetAccess(), c.state.Keys()
	response := &api.GetAccessResponse{Access: &api.Access{Version: access.GetVersion(), Keys: keys, Revocations: access.GetRevocations()}}
	if len(c.state.RetirableKeys()) == 0 {
		return response
	}
	current := keys[len(keys)-1]
	for _, id := range slices.Sorted(maps.Keys(c.state.Nodes)) {
		if node := c.state.Nodes[id]; node.Present() && c.keyIDOf(node) != current.GetId() {
			response.DependentNodeIds = append(response.DependentNodeIds, string(id))
		}
	}
	for _, app := range c.state.SortedApps() {
		// A master's token is signed once it has a container or, if it is unmanaged, when its attempt starts.
		attempt := app.Attempt()
		signedMs := attempt.GetAllocatedMs()
		if app.Record.GetSubmission().GetUnmanaged() {
			signedMs = attempt.GetStartedMs()
		}
		if !app.Finished() && attempt.GetEndedMs() == 0 && signedMs != 0 && signedMs <= current.GetRotatedMs() {
			response.DependentApplicationIds = append(response.DependentApplicationIds, app.Record.GetId())
		}
	}
	return response
}

// RotateKey makes a key of the keyring the current one.
func (c *Core) RotateKey(user User, id string) (*api.RotateKeyResponse, error) {
	keys := c.state.Keys()
	switch at := slices.IndexFunc(keys, func(key *api.ClusterKey) bool { return key.GetId() == id }); {
	case at == len(keys)-1:
		return &api.RotateKeyResponse{KeyId: id, Unchanged: true}, nil
	case at >= 0:
		return nil, refusedNow("the leader's key file ends with key %s, which has been replaced; add a new one with `clew key add`", id)
	case len(c.state.RetirableKeys())+1 >= maxLiveKeys:
		return nil, refusedNow("the tokens of %d keys are good, which is the limit; run `clew key retire` first", maxLiveKeys)
	}
	if err := c.state.Require("key_rotated", "rotating the key"); err != nil {
		return nil, err
	}
	c.keyNamed(id) // The log must never name a key that its leader lacks.
	c.emit(userActor(user), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_KeyRotated{KeyRotated: &api.KeyRotated{KeyId: id}}})
	return &api.RotateKeyResponse{KeyId: id}, nil
}

// RetireKeys ends the tokens of every key but the current one. Unless forced, it waits for what depends on them.
func (c *Core) RetireKeys(user User, request *api.RetireKeysRequest) (*api.RetireKeysResponse, error) {
	ids := c.state.RetirableKeys()
	if len(ids) == 0 {
		return &api.RetireKeysResponse{}, nil
	}
	var remedies []string
	access := c.Access()
	if nodes := access.GetDependentNodeIds(); len(nodes) > 0 {
		remedies = append(remedies, "restart the node manager, with a new token, on "+someOf(nodes))
	}
	if apps := access.GetDependentApplicationIds(); len(apps) > 0 {
		remedies = append(remedies, "wait for the end of "+someOf(apps))
	}
	if len(remedies) > 0 && !request.GetForce() {
		return nil, refusedNow("tokens of the old keys are still in use: %s; or add --force, and they are refused", strings.Join(remedies, ", and "))
	}
	c.emit(userActor(user), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_KeysRetired{
		KeysRetired: &api.KeysRetired{KeyIds: ids, Forced: len(remedies) > 0},
	}})
	return &api.RetireKeysResponse{KeyIds: ids}, nil
}

func someOf(ids []string) string {
	const shown = 3
	if len(ids) <= shown {
		return strings.Join(ids, ", ")
	}
	return fmt.Sprintf("%s and %d more that `clew key list` names", strings.Join(ids[:shown], ", "), len(ids)-shown)
}

func refusedNow(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, format, args...)
}
