package rpc

import (
	"net/http"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Mux is an http.ServeMux that can list its routes, so that a test can demand an access rule for each.
type Mux struct {
	mux    http.ServeMux
	routes []string
}

// NewMux returns a Mux with no routes.
func NewMux() *Mux { return &Mux{} }

// Handle mounts a handler. A Connect service's path counts as one route for each of its procedures.
func (m *Mux) Handle(pattern string, handler http.Handler) {
	m.mux.Handle(pattern, handler)
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.Trim(pattern, "/")))
	service, isService := found.(protoreflect.ServiceDescriptor)
	if !isService {
		m.routes = append(m.routes, pattern)
		return
	}
	for i := range service.Methods().Len() {
		m.routes = append(m.routes, pattern+string(service.Methods().Get(i).Name()))
	}
}

// HandleFunc is Handle for a function.
func (m *Mux) HandleFunc(pattern string, handler http.HandlerFunc) { m.Handle(pattern, handler) }

func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.mux.ServeHTTP(w, r) }

// Routes returns the procedures and the other patterns, sorted.
func (m *Mux) Routes() []string { return slices.Sorted(slices.Values(m.routes)) }
