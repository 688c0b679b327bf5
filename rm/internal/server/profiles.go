package server

import (
	"net/http"
	"net/http/pprof"

	"github.com/clew/clew/api"
)

// profile serves what `go tool pprof` reads. A standby does not know the admin ACL, so it needs an administrator's token.
func (s *Server) profile(w http.ResponseWriter, r *http.Request) error {
	if !callerOf(r.Context()).admin {
		if _, _, err := s.administrator(r.Context(), "profile the manager"); err != nil {
			return err
		}
	}
	switch name := r.PathValue("name"); name {
	case "profile":
		pprof.Profile(w, r)
	case "heap", "allocs", "goroutine":
		pprof.Handler(name).ServeHTTP(w, r)
	default:
		return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "there is no profile %.40q; ask for profile, heap, allocs or goroutine", name)
	}
	return nil
}
