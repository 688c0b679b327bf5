package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cli/source"
	"github.com/clew/clew/internal/s3"
	"github.com/clew/clew/internal/text"
)

// upload is a file of this machine's, which is sent to the manager.
type upload struct {
	path, name string
	kind       api.FileType
}

func parseVisibility(word string) (api.Visibility, error) {
	switch strings.ToLower(word) {
	case "application":
		return api.Visibility_VISIBILITY_UNSPECIFIED, nil // The same, and an older node's master reads it too.
	case "private":
		return api.Visibility_VISIBILITY_PRIVATE, nil
	case "public":
		return api.Visibility_VISIBILITY_PUBLIC, nil
	}
	return 0, fmt.Errorf("--visibility %.100q is none of application, private and public", word)
}

func (j *job) addFiles(values []string, kind api.FileType) error {
	for _, value := range values {
		add := j.addUpload
		if source.IsURL(value) {
			add = j.addURL
		}
		if err := add(value, kind); err != nil {
			return err
		}
	}
	return nil
}

// addUpload reads PATH, or Hadoop's PATH#NAME where no file has that whole name.
func (j *job) addUpload(value string, kind api.FileType) error {
	u := upload{path: value, name: filepath.Base(value), kind: kind}
	_, err := os.Stat(value)
	if mark := strings.LastIndexByte(value, '#'); err != nil && mark > 0 && mark < len(value)-1 {
		u.path, u.name = value[:mark], path.Clean(value[mark+1:])
		_, err = os.Stat(u.path)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the file %.500q does not exist", u.path)
	case err != nil:
		return err
	case !filepath.IsLocal(u.name) && u.path != value:
		return fmt.Errorf("%.100q is not a name inside a task's folder", u.name)
	case kind == api.FileType_FILE_TYPE_ARCHIVE && !source.IsArchive(u.path):
		return notAnArchive(u.path)
	}
	j.uploads = append(j.uploads, u)
	return nil
}

func notAnArchive(shown string) error {
	return fmt.Errorf("%.500q would not be unpacked: an archive's name ends in .zip, .jar, .tar, .tar.gz or .tgz; pack it so, or send it with --file", shown)
}

// addURL reads URL[#NAME], which the nodes fetch by themselves.
func (j *job) addURL(value string, kind api.FileType) error {
	rawURL, name := value, ""
	if mark := strings.LastIndexByte(value, '#'); mark >= 0 {
		rawURL, name = value[:mark], value[mark+1:]
	}
	sourcePath, err := source.PathOf(rawURL)
	if err != nil {
		return err
	}
	file := &api.File{Type: kind, Visibility: j.visibility}
	if file.Url, err = j.urlForNodes(rawURL); err != nil {
		return err
	}
	source.SetNames(file, sourcePath, name)
	switch shown := text.PublicURL(rawURL); {
	case kind == api.FileType_FILE_TYPE_ARCHIVE && !source.IsArchive(file.GetSourceName()):
		return notAnArchive(shown)
	case !source.IsLocalName(file.GetName()):
		return fmt.Errorf("%.500s needs a name inside a task's folder; add one as #NAME", shown)
	}
	j.Files = append(j.Files, file)
	return nil
}

// urlForNodes returns the URL by which nodes fetch a source with the job's visibility.
func (j *job) urlForNodes(rawURL string) (string, error) {
	if s3.IsURL(rawURL) {
		object, err := s3.Parse(rawURL)
		if err != nil {
			return "", err
		}
		return j.s3URL(object)
	}
	if u, err := url.Parse(rawURL); err == nil && u.User != nil && j.visibility == api.Visibility_VISIBILITY_PUBLIC {
		return "", fmt.Errorf("%.500s is fetched with a password, so it cannot be public; use --visibility private", text.PublicURL(rawURL))
	}
	return rawURL, nil
}

// s3URL signs a URL for one object, so that the submitter's keys stay on this machine. A job that
// is given the keys with --env has its nodes sign instead, and so is not bound by a signature's time.
func (j *job) s3URL(object s3.Object) (string, error) {
	ofJob := func(name string) string { return j.Environment[name] }
	hasKeys := ofJob("AWS_ACCESS_KEY_ID") != ""
	settings, err := s3.Load(func(name string) string {
		if value := ofJob(name); strings.HasPrefix(name, "AWS_") && value != "" || hasKeys && name == "AWS_SESSION_TOKEN" {
			return value
		}
		return os.Getenv(name)
	})
	if err != nil {
		return "", err
	}
	if j.visibility == api.Visibility_VISIBILITY_PUBLIC {
		settings = settings.Anonymous()
	} else if hasKeys && settings == s3.FromVariables(ofJob) {
		return object.String(), nil
	}
	return settings.SignURL(object, time.Now())
}
