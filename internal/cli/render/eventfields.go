package render

import (
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// EventFields writes only the subject and the fields of EventLine.
func EventFields(event *api.Event) string {
	line := &eventWords{}
	if body := cluster.BodyOf(event); body != nil {
		line.message(body.ProtoReflect())
	}
	return strings.Join(line.words, " ")
}
