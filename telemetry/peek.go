package telemetry

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/clew/clew/api"
)

// Most events end no span, and decoding them would be a fifth of the exporter's work. So it looks first.
// A malformed commit shows here as one with fewer events. The projections refuse it.

func fieldOf(message proto.Message, name protoreflect.Name) protowire.Number {
	return message.ProtoReflect().Descriptor().Fields().ByName(name).Number()
}

var (
	grantedField    = fieldOf(&api.Event{}, "container_granted")
	endedField      = fieldOf(&api.Event{}, "container_ended")
	localizingField = fieldOf(&api.Event{}, "container_localizing")
	runningField    = fieldOf(&api.Event{}, "container_running")
	cleanedField    = fieldOf(&api.Event{}, "node_cleaned")
	endedIDField    = fieldOf(&api.ContainerEnded{}, "container_id")
	demandField     = fieldOf(&api.ContainerGranted{}, "demand")
	masterField     = fieldOf(&api.DemandKey{}, "master")
)

// fields visits those of an encoded message. Only a text or a message has content.
func fields(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(visit func(protowire.Number, []byte) bool) {
		for {
			number, kind, size := protowire.ConsumeField(message)
			if size < 0 {
				return
			}
			var content []byte
			if kind == protowire.BytesType {
				content, _ = protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			}
			if message = message[size:]; !visit(number, content) {
				return
			}
		}
	}
}

func field(message []byte, wanted protowire.Number) (content []byte, found bool) {
	for number, content := range fields(message) {
		if number == wanted {
			return content, true
		}
	}
	return nil, false
}

// peek returns the container that an encoded event ends, or else whether the event may end any other span.
func peek(event []byte) (endedContainer string, mayEnd bool) {
	for number, body := range fields(event) {
		switch number {
		case endedField:
			id, _ := field(body, endedIDField)
			return string(id), false
		case grantedField:
			demand, _ := field(body, demandField)
			_, master := field(demand, masterField)
			return "", master
		case localizingField, runningField, cleanedField:
			return "", false
		}
	}
	return "", true
}
