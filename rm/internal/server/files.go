package server

import (
	"net/http"
	"time"

	"github.com/clew/clew/rm/internal/uploads"
)

func (s *Server) putFile(w http.ResponseWriter, r *http.Request) error {
	if _, _, err := s.user(r.Context()); err != nil {
		return err
	}
	digest, err := uploads.ParseDigest(r.PathValue("digest"))
	if err != nil {
		return err
	}
	if err := s.Uploads.Write(digest, r.ContentLength, r.Body); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) headFile(_ http.ResponseWriter, r *http.Request) error {
	if _, _, err := s.user(r.Context()); err != nil {
		return err
	}
	digest, err := uploads.ParseDigest(r.PathValue("digest"))
	if err != nil {
		return err
	}
	return s.Uploads.Touch(digest)
}

// getFile serves nodes alone, and as bytes that no browser would run.
func (s *Server) getFile(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.node(r.Context()); err != nil {
		return err
	}
	digest, err := uploads.ParseDigest(r.PathValue("digest"))
	if err != nil {
		return err
	}
	file, err := s.Uploads.Read(digest)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_ = s.Uploads.Touch(digest) // A file that is being read can be served even if it cannot be renewed.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(w, r, "", time.Time{}, file)
	return nil
}
