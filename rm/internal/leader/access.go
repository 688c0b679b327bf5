package leader

import (
	"fmt"

	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
)

// followAccess tells the guard of a committed state. It fails if the state names a key that this manager lacks.
func (c *Candidate) followAccess(state *cluster.State) error {
	if id := state.Cluster.GetKeyId(); id != "" && id != c.options.Key.ID() { // Another manager created the log meanwhile.
		return &auth.MissingKeyError{ID: id, Err: fmt.Errorf("this manager has %s", c.options.Key)}
	}
	if c.options.Guard == nil {
		return nil
	}
	return c.options.Guard.Update(state.Cluster.GetAccess())
}

func (c *Candidate) keyring() *auth.Keyring {
	if c.options.Guard == nil {
		return nil
	}
	return c.options.Guard.Keyring()
}

// postAccess tells the guard of a change once it is committed, and before the caller who made it is answered.
func (t *Term) postAccess() {
	guard, access := t.candidate.options.Guard, t.core.State().Cluster.GetAccess()
	if guard == nil || access == t.postedAccess {
		return
	}
	t.postedAccess = access
	t.park(parked{post: func() {
		if err := guard.Update(access); err != nil {
			panic(err) // The core rotates only to a key of the same ring.
		}
	}})
}
