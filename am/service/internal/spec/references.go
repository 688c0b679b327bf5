package spec

import (
	"regexp"
	"strings"
)

// The first words of references.
const (
	OfPort      = "port"
	OfInstance  = "instance"
	OfEndpoints = "endpoints"
)

// No shell's variable has a dot in its name, so a shell's own ${NAME} is never taken for a reference.
var reference = regexp.MustCompile(`\$?\$\{([a-z]+)\.([\w.-]*)\}`)

// Reference is a value that is known only once an instance is placed: ${port.http} is {"port", "http"}.
type Reference struct{ Of, Name string }

func (r Reference) String() string { return "${" + r.Of + "." + r.Name + "}" }

// Expand replaces each reference in a text. A doubled $ keeps one as it is written.
func Expand(text string, value func(Reference) string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		parts := reference.FindStringSubmatch(match)
		return value(Reference{parts[1], parts[2]})
	})
}

// References lists those of some texts.
func References(texts ...string) (all []Reference) {
	for _, text := range texts {
		Expand(text, func(r Reference) string {
			all = append(all, r)
			return ""
		})
	}
	return all
}

// Literals returns the parts of a text between its references, or nil if it has none.
func Literals(text string) []string {
	if parts := reference.Split(text, -1); len(parts) > 1 {
		return parts
	}
	return nil
}
