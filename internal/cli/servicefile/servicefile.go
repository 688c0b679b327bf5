// Package servicefile reads the YAML file of a service. Its errors name the file, the line and the
// cause, and never quote an environment value.
package servicefile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/am/service"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

// maxProblems keeps the report on a file that is wrong all over readable.
const maxProblems = 10

// File is a service that has passed every check that needs no cluster.
type File struct {
	Spec *api.ServiceSpec
	// Submission has only what the file says of the application, such as its queue.
	Submission *api.Submission
	// Uploads are the files of Spec that are on this machine. Each needs its URL and its size.
	Uploads []Upload
}

// Upload is a file to send to the manager.
type Upload struct {
	Path string
	File *api.File
}

// Public returns the spec with no secret in it, and with paths for the files that are yet to be sent.
func (f *File) Public() *api.ServiceSpec {
	paths := map[*api.File]string{}
	for _, upload := range f.Uploads {
		paths[upload.File] = upload.Path
	}
	public := proto.CloneOf(f.Spec)
	for i, component := range public.GetComponents() {
		for name := range component.GetEnvironment() {
			component.Environment[name] = ""
		}
		for j, file := range component.GetFiles() {
			file.Url = cmp.Or(paths[f.Spec.GetComponents()[i].GetFiles()[j]], text.PublicURL(file.GetUrl()))
		}
	}
	return public
}

type problem struct {
	line  int
	words string
}

// reader gathers what a file says, and all that is wrong with it.
type reader struct {
	File
	dir       string
	lookupEnv func(string) (string, bool)
	// lines has the line of each key that was read, by its path.
	lines    map[string]int
	problems []problem
}

// Read reads the file at a path. Paths in it are relative to its folder, and a variable with no
// value takes that of lookupEnv.
func Read(path string, lookupEnv func(string) (string, bool)) (*File, error) {
	content, err := readText(path)
	if err != nil {
		return nil, err
	}
	r := &reader{dir: filepath.Dir(path), lookupEnv: lookupEnv, lines: map[string]int{}}
	r.read(content)
	if len(r.problems) == 0 {
		return &r.File, nil
	}
	slices.SortStableFunc(r.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var lines []string
	for _, p := range r.problems[:min(len(r.problems), maxProblems)] {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", path, p.line, p.words))
	}
	if more := len(r.problems) - maxProblems; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return nil, errors.New(strings.Join(lines, "\n"))
}

func (r *reader) read(content string) {
	root, broken := parse(content)
	if broken != nil {
		r.problems = []problem{*broken}
		return
	}
	r.service(value{reader: r, node: root, line: root.Line})
	if len(r.problems) > 0 { // What is missing because it was misspelt is not worth a second line.
		return
	}
	for _, fault := range service.Faults(r.Spec) {
		r.problem(r.lineOf(fault.Path), fault.Path, fault.Message)
	}
}

func (r *reader) problem(line int, path, words string) {
	if path != "" {
		words = fmt.Sprintf("%.150s: %s", path, words)
	}
	r.problems = append(r.problems, problem{line, words})
}

// lineOf returns the line of a key or, if the file leaves that out, of the nearest key above it.
func (r *reader) lineOf(path string) int {
	for ; path != ""; path = path[:max(0, strings.LastIndexByte(path, '.'))] {
		if line, found := r.lines[path]; found {
			return line
		}
	}
	return 1
}

func (r *reader) service(v value) {
	given := &api.Submission{}
	r.Spec, r.Submission = &api.ServiceSpec{}, given
	v.fields(fields{
		"name":          func(v value) { r.Spec.Name = v.text() },
		"queue":         func(v value) { given.Queue = v.text() },
		"label":         func(v value) { given.Label = v.text() },
		"tags":          func(v value) { given.Tags = v.texts() },
		"viewers":       func(v value) { given.ViewAcl = v.acl() },
		"modifiers":     func(v value) { given.ModifyAcl = v.acl() },
		"priority":      func(v value) { given.Priority = new(int32(v.number(math.MinInt32, math.MaxInt32))) },
		"lifetime":      func(v value) { given.LifetimeMs = v.milliseconds() },
		"master-memory": func(v value) { given.MasterResource = &api.Resource{MemoryMb: v.megabytes(), Vcores: 1} },
		"components": func(v value) {
			for name, entry := range v.entries("components by name, such as `web:` with its keys indented below") {
				r.Spec.Components = append(r.Spec.Components, r.component(name, entry))
			}
		},
	})
	for _, key := range []string{"name", "components"} {
		if _, found := r.lines[key]; !found && len(r.problems) == 0 {
			r.problem(v.line, "", "the file lacks the key `"+key+"`")
		}
	}
}

// acl reads users, @groups, and * for everybody.
func (v value) acl() *api.Acl {
	acl := &api.Acl{}
	for _, name := range v.texts() {
		if group, isGroup := strings.CutPrefix(name, "@"); isGroup {
			acl.Groups = append(acl.Groups, group)
		} else if name == "*" {
			acl.Everyone = true
		} else {
			acl.Users = append(acl.Users, name)
		}
	}
	return acl
}
