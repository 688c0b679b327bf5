// Package yarnpb holds the messages of Hadoop's protocols, as far as clew speaks them. Only the field
// numbers and types are Hadoop's. In proto2 presence counts, so a sender writes its zeros.
package yarnpb

import "github.com/clew/clew/internal/cluster"

// A container's number on the wire has the manager's epoch above its sequence.
const sequenceBits = 40

// NewAppID undoes AppID.ID.
func NewAppID(id cluster.AppID) *AppID { return &AppID{Sequence: &id.Sequence, Cluster: &id.Cluster} }

// ID returns clew's form.
func (x *AppID) ID() cluster.AppID {
	return cluster.AppID{Cluster: x.GetCluster(), Sequence: x.GetSequence()}
}

// NewAttemptID undoes AttemptID.ID.
func NewAttemptID(id cluster.AttemptID) *AttemptID {
	return &AttemptID{App: NewAppID(id.App), Number: &id.Number}
}

// ID returns clew's form.
func (x *AttemptID) ID() cluster.AttemptID {
	return cluster.AttemptID{App: x.GetApp().ID(), Number: x.GetNumber()}
}

// NewContainerID undoes ContainerID.ID.
func NewContainerID(id cluster.ContainerID) *ContainerID {
	return &ContainerID{Attempt: NewAttemptID(id.Attempt), Number: new(int64(id.Epoch)<<sequenceBits | id.Sequence)}
}

// ID returns clew's form.
func (x *ContainerID) ID() cluster.ContainerID {
	return cluster.ContainerID{Attempt: x.GetAttempt().ID(), Epoch: uint32(x.GetNumber() >> sequenceBits), Sequence: x.GetNumber() & (1<<sequenceBits - 1)}
}
