package conf

import (
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
)

const (
	maxIncludes = 256 // For one file, counting those of the files that it includes.
	// MaxValueBytes bounds a value, before and after its variables are expanded.
	MaxValueBytes = 1 << 20
)

// Property is a key and its value as written.
type Property struct {
	Position
	Key, Raw string
}

// Set holds the properties of several files, the later laid over the earlier.
type Set struct {
	files      fs.FS
	properties map[string]Property
	final      map[string]Position
	warnings   map[string][]Problem
	sortedKeys []string // Made when needed.
}

// NewSet returns an empty set that reads from files.
func NewSet(files fs.FS) *Set {
	return &Set{files: files, properties: map[string]Property{}, final: map[string]Position{}, warnings: map[string][]Problem{}}
}

// Load lays a file over the set. A missing file is skipped. An error is a Problem.
func (s *Set) Load(name string) error {
	if !Exists(s.files, name) {
		return nil
	}
	s.sortedKeys = nil
	return (&fileLoader{set: s}).load(name)
}

// Lookup finds a property, by its current name if it has had several.
func (s *Set) Lookup(key string) (Property, bool) {
	p, ok := s.properties[key]
	return p, ok
}

// Keys returns the keys that start with prefix, sorted. The caller must not change the slice.
func (s *Set) Keys(prefix string) []string {
	if s.sortedKeys == nil {
		s.sortedKeys = slices.Sorted(maps.Keys(s.properties))
	}
	from, _ := slices.BinarySearch(s.sortedKeys, prefix)
	to := from
	for to < len(s.sortedKeys) && strings.HasPrefix(s.sortedKeys[to], prefix) {
		to++
	}
	return s.sortedKeys[from:to]
}

// Warnings returns those about one key, or for "" those about no key. They are about forms
// that Hadoop accepts but that probably do not do what was meant.
func (s *Set) Warnings(key string) []Problem { return s.warnings[key] }

func (s *Set) warn(at Position, key, format string, args ...any) {
	s.warnings[key] = append(s.warnings[key], at.Problemf(key, format, args...))
}

var renamedKeys = map[string]string{
	"yarn.resourcemanager.zk-address":                       "hadoop.zk.address",
	"yarn.resourcemanager.zk-acl":                           "hadoop.zk.acl",
	"yarn.resourcemanager.zk-auth":                          "hadoop.zk.auth",
	"yarn.resourcemanager.zk-num-retries":                   "hadoop.zk.num-retries",
	"yarn.resourcemanager.zk-timeout-ms":                    "hadoop.zk.timeout-ms",
	"yarn.resourcemanager.zk-retry-interval-ms":             "hadoop.zk.retry-interval-ms",
	"yarn.resourcemanager.system-metrics-publisher.enabled": "yarn.system-metrics-publisher.enabled",
	"yarn.resourcemanager.display.per-user-apps":            "yarn.webapp.filter-entity-list-by-user",
}

func (s *Set) addProperty(e *Element) error {
	key := e.Attributes["name"]
	value, hasValue := e.Attributes["value"]
	final := e.Attributes["final"]
	for _, field := range e.Children {
		switch {
		case field.Name == "name" && field.Text != "":
			key = Trim(field.Text)
		case field.Name == "value" && field.Text != "":
			value, hasValue = field.Text, true
		case field.Name == "final":
			final = field.Text
		}
	}
	if key == "" {
		s.warn(e.Position, "", "a property without a name has no effect; give it a <name>")
		return nil
	}
	if current, ok := renamedKeys[key]; ok {
		key = current
	}
	if len(value) > MaxValueBytes {
		return e.Problemf(key, "the value is longer than the limit of %d MiB; shorten it", MaxValueBytes>>20)
	}
	earlier, hadValue := s.properties[key]
	if lockedAt, locked := s.final[key]; locked {
		if hasValue && (!hadValue || earlier.Raw != value) {
			s.warn(e.Position, key, "has no effect, because the key is final at %s; remove one of the two", lockedAt)
		}
		return nil
	}
	switch {
	case hasValue:
		if hadValue && earlier.File == e.File && earlier.Raw != value {
			s.warn(e.Position, key, "replaces the value on line %d; remove one of the two", earlier.Line)
		}
		s.properties[key] = Property{Position: e.Position, Key: key, Raw: value}
	case final != "true":
		s.warn(e.Position, key, "an empty value has no effect, so the earlier value or the default stays; give a value (one blank means nobody or none)")
	}
	if final == "true" {
		s.final[key] = e.Position
	} else if strings.EqualFold(Trim(final), "true") {
		s.warn(e.Position, key, "is not final; write exactly <final>true</final>")
	}
	return nil
}

// fileLoader reads one file and all that it includes.
type fileLoader struct {
	set             *Set
	chain           []string // The files being read, outermost first.
	includes, bytes int
}

func (l *fileLoader) load(name string) error {
	data, err := ReadFile(l.set.files, name)
	if err != nil {
		return err
	}
	if l.bytes += len(data); l.bytes > MaxFileBytes {
		return Position{File: l.chain[0]}.Problemf("", "with its includes it is larger than the limit of %d MiB; include less", MaxFileBytes>>20)
	}
	root, err := ParseXML(name, data)
	if err != nil {
		return err
	}
	l.chain = append(l.chain, name)
	defer func() { l.chain = l.chain[:len(l.chain)-1] }()
	if root.Name == "property" || root.Name == "include" {
		return l.walk([]*Element{root})
	}
	return l.walk(root.Children)
}

func (l *fileLoader) walk(elements []*Element) error {
	for _, e := range elements {
		var err error
		switch e.Name {
		case "property":
			err = l.set.addProperty(e)
		case "include":
			err = l.include(e)
		case "configuration":
			err = l.walk(e.Children)
		default:
			l.set.warn(e.Position, "", "<%s> has no effect here; a setting is a <property> with a <name> and a <value>", Shorten(e.Name))
			err = l.walk(e.Children)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *fileLoader) include(e *Element) error {
	href := e.Attributes["href"]
	if href == "" {
		return e.Problemf("", `the include names no file; add href="FILE"`)
	}
	if l.includes++; l.includes > maxIncludes {
		return e.Problemf("", "more than %d includes; include fewer files", maxIncludes)
	}
	name, local := LocalName(href)
	if !local {
		return e.Problemf("", "the include of a URL is not supported; copy the file to this machine and name the copy")
	}
	candidates := []string{name}
	if !path.IsAbs(name) {
		candidates = append(candidates, path.Join(path.Dir(e.File), name))
	}
	for _, candidate := range candidates {
		if slices.Contains(l.chain, candidate) {
			return e.Problemf("", "a cycle of includes: %s -> %s; remove one of them", strings.Join(l.chain, " -> "), candidate)
		}
		if Exists(l.set.files, candidate) {
			return l.load(candidate)
		}
	}
	for _, child := range e.Children {
		if child.Name == "fallback" {
			return l.walk(child.Children)
		}
	}
	return e.Problemf("", "the included file %q does not exist; create it, or put <xi:fallback/> inside the include", Shorten(href))
}

// LocalName turns a path or a file: URL into a clean name. It reports false for any other URL.
func LocalName(reference string) (string, bool) {
	u, err := url.Parse(reference)
	switch {
	case err != nil || u.Scheme == "":
		return path.Clean(reference), true
	case u.Scheme == "file":
		return path.Clean(u.Opaque + u.Path), true
	}
	return "", false
}
