package cluster

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/clew/clew/api"
)

var eventBodies = (&api.Event{}).ProtoReflect().Descriptor().Oneofs().ByName("body")

// EventKind is the name of an event's body, such as "container_ended".
type EventKind string

// EventKinds lists every kind that this build knows.
func EventKinds() []EventKind {
	kinds := make([]EventKind, eventBodies.Fields().Len())
	for i := range kinds {
		kinds[i] = EventKind(eventBodies.Fields().Get(i).Name())
	}
	return kinds
}

func bodyField(event *api.Event) protoreflect.FieldDescriptor {
	return event.ProtoReflect().WhichOneof(eventBodies)
}

// KindOf returns an event's kind, or "unknown".
func KindOf(event *api.Event) EventKind {
	if field := bodyField(event); field != nil {
		return EventKind(field.Name())
	}
	return "unknown"
}

// BodyOf returns an event's body, or nil if this build does not know it.
func BodyOf(event *api.Event) proto.Message {
	if field := bodyField(event); field != nil {
		return event.ProtoReflect().Get(field).Message().Interface()
	}
	return nil
}

// AppOf returns the application that an event is about, if any.
func AppOf(event *api.Event) (AppID, bool) {
	switch body := BodyOf(event).(type) {
	case *api.ApplicationSubmitted:
		id, err := ParseAppID(body.GetSubmission().GetApplicationId())
		return id, err == nil
	case interface{ GetApplicationId() string }:
		id, err := ParseAppID(body.GetApplicationId())
		return id, err == nil
	case interface{ GetAttemptId() string }:
		id, err := ParseAttemptID(body.GetAttemptId())
		return id.App, err == nil
	case interface{ GetContainerId() string }:
		id, err := ParseContainerID(body.GetContainerId())
		return id.Attempt.App, err == nil
	}
	return AppID{}, false
}

// NodeOf returns the node that an event is about, if any.
func NodeOf(event *api.Event) (NodeID, bool) {
	switch body := BodyOf(event).(type) {
	case *api.NodeRegistered:
		return NodeID(body.GetSpec().GetId()), true
	case interface{ GetNodeId() string }:
		return NodeID(body.GetNodeId()), true
	}
	return "", false
}
