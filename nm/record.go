package nm

import (
	"cmp"
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// record is what the store keeps of a container. It holds no secret, and its
// fields are only ever added to.
type record struct {
	User       string `json:",omitempty"`
	Counted    stored[api.Resource, *api.Resource]
	ExpiresMs  int64
	Unlaunched bool                                `json:",omitempty"` // It ended before any launch was accepted.
	Master     bool                                `json:",omitempty"`
	Running    bool                                `json:",omitempty"` // That has been reported.
	Signaled   string                              `json:",omitempty"` // Who last sent it which signal.
	Granted    stored[api.Resource, *api.Resource] // Nil if it is Counted, or an earlier release wrote the record.
	Stop       stored[api.Stop, *api.Stop]
	Exit       stored[api.Exit, *api.Exit]
}

// stored keeps a message in protobuf's encoding, which outlasts a renamed field.
type stored[M any, P interface {
	*M
	proto.Message
}] struct {
	value P
}

func (s stored[M, P]) MarshalJSON() ([]byte, error) {
	if s.value == nil {
		return []byte("null"), nil
	}
	return json.Marshal(encode(s.value))
}

func (s *stored[M, P]) UnmarshalJSON(data []byte) error {
	var encoded []byte
	if err := json.Unmarshal(data, &encoded); err != nil || encoded == nil {
		return err
	}
	s.value = new(M)
	return proto.Unmarshal(encoded, s.value)
}

// encode cannot fail on the node's messages: their text came off the wire or through text.Cut.
func encode(message proto.Message) []byte {
	encoded, err := proto.Marshal(message)
	if err != nil {
		panic(err)
	}
	return encoded
}

func (r *record) encode() []byte {
	encoded, err := json.Marshal(r)
	if err != nil {
		panic(err)
	}
	return encoded
}

func (r *record) size() *api.Resource { return cmp.Or(r.Granted.value, r.Counted.value) }

func (r *record) state() api.ContainerState {
	switch {
	case r.Exit.value != nil:
		return api.ContainerState_CONTAINER_STATE_ENDED
	case r.Stop.value != nil:
		return api.ContainerState_CONTAINER_STATE_STOPPING
	case r.Running:
		return api.ContainerState_CONTAINER_STATE_RUNNING
	}
	return api.ContainerState_CONTAINER_STATE_LOCALIZING
}

var errClosed = api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the node manager is stopping")

func (n *Node) errUnknown(id cluster.ContainerID) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "container %s was not launched on node %s, or ended long ago", id, n.id)
}

// lookUp returns a container's record, or nil if the node does not remember it. The caller holds n.mu.
func (n *Node) lookUp(id cluster.ContainerID) (*record, error) {
	if n.closed {
		return nil, errClosed
	} else if c := n.containers[id]; c != nil {
		return &c.record, nil
	}
	encoded, err := n.store.Ended(id.String())
	if encoded == nil {
		return nil, err
	}
	r := &record{}
	return r, json.Unmarshal(encoded, r)
}

// restore loads what the last node manager left. Each container counts as forked
// until the supervisor says otherwise.
func (n *Node) restore() error {
	n.findApplications()
	if err := n.restoreServiceData(); err != nil {
		return err
	}
	live, err := n.store.Live()
	if err != nil {
		return err
	}
	for text, encoded := range live {
		var r record
		id, err := cluster.ParseContainerID(text)
		if err == nil {
			err = json.Unmarshal(encoded, &r)
		}
		if err != nil {
			return n.errDamaged(err)
		}
		c := newContainer(id, r)
		if c.need, err = n.names.Vector(r.Counted.value); err != nil { // The node has stopped offering something.
			c.need = cluster.Resources{cluster.Memory: r.Counted.value.GetMemoryMb(), cluster.Vcores: r.Counted.value.GetVcores()}
		}
		n.add(c)
		n.markForked(c)
	}
	return nil
}

func (n *Node) errDamaged(err error) error {
	return fmt.Errorf("%s in %s is damaged; move it aside to start as a new node: %w", storeName, n.options.DataDir, err)
}
