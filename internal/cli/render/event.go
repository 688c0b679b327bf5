package render

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
	"github.com/clew/clew/internal/text"
)

// maxValueBytes keeps an event to a line that can be read. Its JSON has the whole value.
const maxValueBytes = 400

// EventLine writes an event's time, slot, kind, subject, fields and actor. It works from the
// schema, so a new kind of event needs nothing here.
func EventLine(slot uint64, event *api.Event) string {
	line := &eventWords{}
	if body := cluster.BodyOf(event); body != nil {
		line.message(body.ProtoReflect())
	}
	actor := strings.ToLower(Enum(event.GetActor().GetKind()))
	if name := event.GetActor().GetName(); name != "" {
		actor += ":" + name
	}
	line.add("by", actor)
	if proxy := event.GetActor().GetProxy(); proxy != "" {
		line.add("proxy", proxy)
	}
	if cause := event.GetCause(); cause > api.Cause_CAUSE_REQUEST {
		line.add("cause", strings.ToLower(Enum(cause)))
	}
	return fmt.Sprintf("%s %6d %-24s %s\n", Time(event.GetTimeMs()), slot, cluster.KindOf(event), strings.Join(line.words, " "))
}

type eventWords struct{ words []string }

func (e *eventWords) add(name, value string) {
	if value = text.Cut(value, maxValueBytes); value == "" || strings.ContainsAny(value, ` "=`) || text.Line(value) != value {
		value = strconv.Quote(value)
	}
	if len(e.words) == 0 && strings.HasSuffix(name, "_id") {
		e.words = append(e.words, value) // The subject: its form says what it is.
		return
	}
	e.words = append(e.words, strings.TrimSuffix(name, "_id")+"="+value)
}

func (e *eventWords) message(message protoreflect.Message) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		name := string(field.Name())
		// A count of 0 cancels an ask, so it is worth seeing.
		if !message.Has(field) && name != "count" || field.IsMap() && field.MapValue().Kind() != protoreflect.StringKind {
			continue
		}
		value := message.Get(field)
		switch {
		case field.IsMap():
			var pairs []string
			value.Map().Range(func(key protoreflect.MapKey, item protoreflect.Value) bool {
				pairs = append(pairs, key.String()+"="+item.String())
				return true
			})
			slices.Sort(pairs)
			e.add(name, strings.Join(pairs, "; "))
		case field.IsList():
			var items []string
			for j := range value.List().Len() {
				items = append(items, value.List().Get(j).String())
			}
			e.add(name, strings.Join(items, "; "))
		case field.Message() != nil:
			e.part(name, value.Message().Interface())
		case field.Enum() != nil:
			e.add(name, enumName(field.Enum(), value.Enum()))
		case name == "data":
			e.add("bytes", strconv.Itoa(len(value.Bytes())))
		case field.Kind() == protoreflect.BytesKind:
			e.add(name, hex.EncodeToString(value.Bytes()))
		case slices.Contains([]string{"deadline_ms", "warned_ms", "timestamp_ms"}, name):
			e.add(strings.TrimSuffix(name, "_ms"), Time(value.Int()))
		default:
			e.add(name, value.String())
		}
	}
}

func (e *eventWords) part(name string, message proto.Message) {
	switch part := message.(type) {
	case *api.Resource:
		e.add(name, cluster.Describe(part))
	case *api.Exit:
		e.add(name, explain.Exit(part))
	case *api.Wait:
		e.add("reason", Enum(part.GetReason()))
		e.add(name, explain.Wait(part))
	case *api.Config:
		e.add("policy", Enum(part.GetPolicy()))
	case *api.SealedLaunch:
		e.add("command", strings.Join(slices.Concat(part.GetOpen().GetArguments(), part.GetOpen().GetShell()), " "))
	case *api.SavedState:
		e.add("revision", strconv.FormatUint(part.GetRevision(), 10))
	case *api.DemandKey:
		if part.GetMaster() {
			e.add("master", "true")
		}
	case *api.Submission: // The event repeats the rest, as it was decided.
		e.message((&api.Submission{ApplicationId: part.GetApplicationId(), Name: part.GetName(), Type: part.GetType(), Tags: part.GetTags()}).ProtoReflect())
	case *api.NodeSpec:
		e.add("node_id", part.GetId())
		e.message((&api.NodeSpec{Capacity: part.GetCapacity(), Rack: part.GetRack(), Label: part.GetLabel(), Version: part.GetVersion()}).ProtoReflect())
	default:
		e.message(message.ProtoReflect())
	}
}

// EventJSON writes an event on one line, with its slot and kind, and without the data of a chunk.
func EventJSON(w io.Writer, slot uint64, event *api.Event) error {
	if event.GetConfigChunk() != nil || event.GetSnapshotChunk() != nil {
		event = proto.CloneOf(event)
		body := cluster.BodyOf(event).ProtoReflect()
		body.Clear(body.Descriptor().Fields().ByName("data"))
	}
	encoded, err := protojson.Marshal(event)
	if err != nil {
		return err
	}
	head := fmt.Sprintf(`{"slot":%d,"kind":%q`, slot, cluster.KindOf(event))
	if string(encoded) != "{}" {
		head += ","
	}
	return JSONLine(w, json.RawMessage(append([]byte(head), encoded[1:]...)))
}
