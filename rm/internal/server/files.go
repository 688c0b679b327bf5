package server

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/leader"
	"github.com/clew/clew/rm/internal/uploads"
)

func (s *Server) putFile(w http.ResponseWriter, r *http.Request) error {
	_, user, err := s.user(r.Context())
	if err != nil {
		return err
	}
	digest, err := uploads.ParseDigest(r.PathValue("digest"))
	if err != nil {
		return err
	}
	if err := s.Uploads.Write(r.Context(), user.Name, digest, r.ContentLength, r.Body); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) headFile(_ http.ResponseWriter, r *http.Request) error {
	_, user, err := s.user(r.Context())
	if err != nil {
		return err
	}
	digest, err := uploads.ParseDigest(r.PathValue("digest"))
	if err != nil {
		return err
	}
	return s.Uploads.Touch(r.Context(), user.Name, digest)
}

// getFile serves nodes alone, and as bytes that no browser would run. A node names the application that it asks for.
func (s *Server) getFile(w http.ResponseWriter, r *http.Request) error {
	term, err := s.node(r.Context())
	if err != nil {
		return err
	}
	digest, err := uploads.ParseDigest(r.PathValue("digest"))
	if query := r.URL.Query(); err == nil && query.Has("application") {
		err = s.mayUseUpload(r.Context(), term, query.Get("application"), digest)
	}
	if err != nil {
		return err
	}
	content, size, err := s.Uploads.Read(r.Context(), digest)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, _ = io.Copy(w, content) // The node sees that the answer is short.
	return nil
}

// mayUseUpload keeps a master from launching its tasks with somebody else's upload.
func (s *Server) mayUseUpload(ctx context.Context, term *leader.Term, application string, digest uploads.Digest) error {
	id, err := cluster.ParseAppID(application)
	if err != nil {
		return err
	}
	if err := s.caughtUp(ctx, term); err != nil {
		return err
	}
	var user string
	var submitted []uploads.Digest
	s.Projections.View(func(state *cluster.State) {
		if app := state.Apps[id]; app != nil {
			user = app.Record.GetUser()
			submitted, _ = uploads.DigestsOf(app.Launch.GetOpen())
		}
	})
	switch {
	case user == "":
		return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "%s is not running", id)
	case slices.Contains(submitted, digest): // Checked then. A restored store does not know its senders.
		return nil
	}
	return s.Uploads.Touch(ctx, user, digest)
}
