package cluster

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/clew/clew/api"
)

// MaxTracedContainers is how many of an application's containers are sure to be in its trace. Later
// ones get an unsampled TRACEPARENT, so that their own spans leave no orphans.
const MaxTracedContainers = 1000

// TraceID returns the trace id of an application whose submitter gave no parent.
func TraceID(app AppID) []byte {
	sum := sha256.Sum256([]byte(app.String()))
	return sum[:16]
}

// SpanID derives a span's id from a name that is unique in the cluster. The span of an application,
// an attempt or a container is named by its id, so every manager gives it the same one.
func SpanID(name string) []byte {
	sum := sha256.Sum256([]byte("span " + name))
	return sum[:8]
}

// Traced reports whether a container is sure to be in its application's trace.
func Traced(container *api.Container) bool {
	return container.GetOrdinal() <= MaxTracedContainers || container.GetDemand().GetMaster()
}

// Traceparent returns the W3C header under which a container's own spans join the trace.
func (c *Container) Traceparent() string {
	flags := "-00"
	if Traced(c.Record) {
		flags = "-01"
	}
	return "00-" + hex.EncodeToString(c.App.Record.GetTraceId()) + "-" + hex.EncodeToString(SpanID(c.Record.GetId())) + flags
}
