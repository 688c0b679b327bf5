package hrpc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxValues bounds the memory that a frame takes once it is decoded, where two bytes can become a
// hundred. It has room for an ask for each of 50,000 hosts.
const maxValues = 1_000_000

var errMalformed = errors.New("the message is cut short, or is not protobuf")

// Frame is the rest of a frame: messages, each behind its length.
type Frame []byte

// AppendFrame writes messages as one frame.
func AppendFrame(out []byte, messages ...proto.Message) ([]byte, error) {
	start := len(out)
	out = append(out, 0, 0, 0, 0)
	for _, message := range messages {
		var err error
		out = protowire.AppendVarint(out, uint64(proto.Size(message)))
		if out, err = (proto.MarshalOptions{}).MarshalAppend(out, message); err != nil {
			return nil, err
		}
	}
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start-4))
	return out, nil
}

// Next reads one message.
func (f *Frame) Next(message proto.Message) error {
	data, length := protowire.ConsumeBytes(*f)
	if length < 0 {
		return errMalformed
	}
	*f = (*f)[length:]
	budget := maxValues
	if err := vet(data, message.ProtoReflect().Descriptor(), &budget); err != nil {
		return err
	}
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, message) != nil {
		return errMalformed
	}
	return nil
}

// vet counts a message's values, and refuses text that is not UTF-8: proto2 lets that pass, and the
// log could not hold it. No request contains its own type, so the definitions bound the depth.
func vet(data []byte, message protoreflect.MessageDescriptor, budget *int) error {
	for len(data) > 0 {
		number, wire, tag := protowire.ConsumeTag(data)
		if tag < 0 || wire == protowire.StartGroupType {
			return errMalformed
		}
		length := protowire.ConsumeFieldValue(number, wire, data[tag:])
		if length < 0 {
			return errMalformed
		}
		if field := message.Fields().ByNumber(number); field != nil && wire == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(data[tag:])
			switch field.Kind() {
			case protoreflect.MessageKind:
				if err := vet(value, field.Message(), budget); err != nil {
					return err
				}
			case protoreflect.StringKind:
				if !utf8.Valid(value) {
					return fmt.Errorf("the text of %s is not UTF-8", field.Name())
				}
			case protoreflect.BytesKind:
			default: // Packed numbers.
				*budget -= len(value)
			}
		}
		if *budget--; *budget < 0 {
			return fmt.Errorf("the message has more than %d values, which is the limit", maxValues)
		}
		data = data[tag+length:]
	}
	return nil
}
