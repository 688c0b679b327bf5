package spec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const (
	maxComponents = 100
	// These let the log hold three versions, their uploads and what is known of their instances in one saved state.
	maxBytes   = 40 << 10
	maxUploads = 100
)

var namePattern = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$`)

// Fault is one thing that is wrong with a spec. It never holds an environment value.
type Fault struct {
	// Path leads to the value by the keys of a service's file, such as "components.web.count".
	Path    string
	Message string
}

type checker struct {
	service *api.ServiceSpec
	faults  []Fault
}

func (c *checker) fault(path, format string, args ...any) {
	c.faults = append(c.faults, Fault{path, fmt.Sprintf(format, args...)})
}

// Faults lists all that keeps a spec from running.
func Faults(service *api.ServiceSpec) []Fault {
	c := &checker{service: service}
	c.name("name", service.GetName())
	switch count, size := len(service.GetComponents()), proto.Size(service); {
	case count < 1 || count > maxComponents:
		c.fault("components", "a service has 1 to %d components, not %d", maxComponents, count)
		return c.faults
	case size > maxBytes:
		c.fault("components", "the commands, the environments and the lists of files take %d bytes, and the limit is %d; send the bulk in a file", size, maxBytes)
		return c.faults
	}
	var instances int64
	for _, component := range service.GetComponents() {
		c.component("components."+component.GetName(), component)
		if count := component.GetCount(); count <= MaxInstances {
			instances += int64(count)
		}
	}
	if instances > MaxInstances {
		c.fault("components", "the counts add up to %d, and a service has at most %d instances", instances, MaxInstances)
	}
	if uploads := len(Uploads(service)); uploads > maxUploads {
		c.fault("components", "a service sends at most %d files, not %d; send them in an archive", maxUploads, uploads)
	}
	if _, cycle := InStartOrder(service); cycle != nil {
		c.fault("components."+cycle[0]+".after", "the start order has a cycle: %s starts after %s; take one of these out of `after`",
			cycle[0], strings.Join(cycle[1:], ", which starts after "))
	}
	return c.faults
}

// Validate returns the first of a spec's faults.
func Validate(service *api.ServiceSpec) error {
	if faults := Faults(service); len(faults) > 0 {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%s: %s", text.Cut(faults[0].Path, 200), faults[0].Message)
	}
	return nil
}

func (c *checker) name(path, name string) {
	if !namePattern.MatchString(name) {
		c.fault(path, "%.60q is not a name; use up to 40 lower-case letters, digits and dashes, starting with a letter", name)
	}
}

// plain refuses a text that could not reach an instance as it is.
func (c *checker) plain(path string, texts ...string) {
	if slices.ContainsFunc(texts, func(s string) bool { return !utf8.ValidString(s) || strings.Contains(s, "\x00") }) {
		c.fault(path, "it holds a NUL character or is not UTF-8; send it in a file")
	}
}

// Unknown words a name that is none of those known, and suggests the one that was meant.
func Unknown(kind, name string, known []string) string {
	words := fmt.Sprintf("there is no %s %.60q", kind, name)
	if meant := text.Closest(name, known); meant != "" {
		return fmt.Sprintf("%s; did you mean %q?", words, meant)
	} else if len(known) > 0 {
		return words + "; the choices are " + strings.Join(known, ", ")
	}
	return words
}
