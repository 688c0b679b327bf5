package auth

import (
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

// secretFiles returns all of a spec's files if any URL has a secret, and otherwise none.
func secretFiles(spec *api.LaunchSpec) []*api.File {
	for _, file := range spec.GetFiles() {
		if text.PublicURL(file.GetUrl()) != file.GetUrl() {
			return spec.GetFiles()
		}
	}
	return nil
}

func hideURLs(open *api.LaunchSpec) {
	for _, file := range open.GetFiles() {
		file.Url = text.PublicURL(file.GetUrl())
	}
}

// mergeSecrets completes an open spec. Files among the secrets replace the open ones.
func mergeSecrets(spec *api.LaunchSpec, secrets []byte) error {
	open := len(spec.GetFiles())
	err := proto.UnmarshalOptions{Merge: true}.Unmarshal(secrets, spec)
	if len(spec.GetFiles()) > open {
		spec.Files = spec.Files[open:]
	}
	return err
}
