package servicefile

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clew/clew/internal/cli/when"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

// value is a part of the file. One that cannot be read as asked notes a problem, and gives a zero.
type value struct {
	*reader
	node *yaml.Node // Never an alias.
	path string
	line int
}

func (v value) fail(format string, args ...any) {
	v.problem(v.line, v.path, fmt.Sprintf(format, args...))
}

func (v value) child(key string, line int, node *yaml.Node) value {
	child := value{v.reader, resolved(node), strings.TrimPrefix(v.path+"."+key, "."), line}
	v.lines[child.path] = line
	return child
}

// entries yields a mapping's keys and values, and then those that it merges with << and lacks itself.
func (v value) entries(wanted string) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		seen := map[string]bool{}
		for pending := []*yaml.Node{v.node}; len(pending) > 0; {
			mapping, own := resolved(pending[0]), map[string]int{}
			if pending = pending[1:]; mapping.Kind != yaml.MappingNode && !isNull(mapping) {
				v.fail("give %s", wanted)
				return
			}
			for pair := range slices.Chunk(mapping.Content, 2) {
				key, content := resolved(pair[0]), resolved(pair[1])
				switch first := own[key.Value]; {
				case key.ShortTag() == "!!merge" && content.Kind == yaml.SequenceNode:
					pending = slices.Concat(content.Content, pending)
				case key.ShortTag() == "!!merge":
					pending = slices.Insert(pending, 0, content)
				case first != 0:
					v.problem(key.Line, v.path, fmt.Sprintf("%.60q is given twice, first on line %d; keep one", key.Value, first))
				case !seen[key.Value]:
					if seen[key.Value], own[key.Value] = true, key.Line; !yield(key.Value, v.child(key.Value, key.Line, content)) {
						return
					}
				}
			}
		}
	}
}

// fields says how each key of a mapping is read.
type fields map[string]func(value)

// otherNames are what other tools call the keys.
var otherNames = map[string]string{
	"replicas": "count", "instances": "count", "number_of_containers": "count", "cmd": "command", "args": "command", "launch_command": "command",
	"environment": "env", "depends_on": "after", "dependencies": "after", "cpus": "vcores", "cpu": "vcores", "mem": "memory", "services": "components",
	"readiness": "ready", "readiness_check": "ready", "healthcheck": "ready", "restart_policy": "restart", "policy": "when", "path": "http",
}

func (v value) fields(known fields) {
	keys := slices.Sorted(maps.Keys(known))
	for key, entry := range v.entries("keys and values, such as `" + keys[0] + ": ...`") {
		meant := otherNames[key]
		if known[meant] == nil {
			meant = text.Closest(key, keys)
		}
		switch {
		case known[key] != nil:
			known[key](entry)
		case strings.HasPrefix(key, "x-"): // A place for anchors.
		case meant != "":
			v.problem(entry.line, v.path, fmt.Sprintf("unknown key %.60q; did you mean %q?", key, meant))
		default:
			v.problem(entry.line, v.path, fmt.Sprintf("unknown key %.60q; the keys here are %s", key, strings.Join(keys, ", ")))
		}
	}
}

// items returns a list's values. A single value is a list of one.
func (v value) items() []value {
	if isNull(v.node) {
		return nil
	} else if v.node.Kind != yaml.SequenceNode {
		return []value{v}
	}
	var items []value
	for _, node := range v.node.Content {
		items = append(items, value{v.reader, resolved(node), v.path, node.Line})
	}
	return items
}

// scalar returns a value as it is written, so that 1.10, 010 and no stay what they look like.
func (v value) scalar() (string, bool) {
	switch {
	case v.node.Kind != yaml.ScalarNode:
		v.fail("give one value, not a list or keys; put quotes around a text that has a colon and a blank in it, or starts with [ or {")
	case isNull(v.node) && v.node.Value == "":
		v.fail("the value is missing")
	default:
		return v.node.Value, true
	}
	return "", false
}

func (v value) text() string {
	written, _ := v.scalar()
	return written
}

func (v value) texts() (all []string) {
	for _, item := range v.items() {
		all = append(all, item.text())
	}
	return all
}

func (v value) number(least, most int64) int64 {
	written, ok := v.scalar()
	number, err := strconv.ParseInt(written, 10, 64)
	if ok && (err != nil || number < least || number > most) {
		v.fail("%.60q is not a whole number from %d to %d", written, least, most)
		return 0
	}
	return number
}

// choice returns the place of the value among some words.
func (v value) choice(words ...string) int {
	written, ok := v.scalar()
	at := slices.Index(words, written)
	if meant := text.Closest(written, words); ok && at < 0 && meant != "" {
		v.fail("unknown value %.60q; did you mean %q?", written, meant)
	} else if ok && at < 0 {
		v.fail("%.60q is none of %s", written, strings.Join(words, ", "))
	}
	return max(at, 0)
}

func (v value) milliseconds() int64 {
	written, ok := v.scalar()
	length, err := when.Duration(strings.ReplaceAll(written, " ", ""))
	if ok && err != nil {
		v.fail("%v", err)
	}
	return length.Milliseconds()
}

// pause is a length of time that may be 0.
func (v value) pause() int64 {
	if v.node.Value == "0" || v.node.Value == "0s" {
		return 0
	}
	return v.milliseconds()
}

var (
	sizePattern = regexp.MustCompile(`(?i)^(\d+(?:\.\d{1,2})?) ?(?:([mgt])i?b?)?$`)
	megabytesIn = map[string]float64{"": 1, "m": 1, "g": 1 << 10, "t": 1 << 20}
)

func (v value) megabytes() int64 {
	written, ok := v.scalar()
	if parts := sizePattern.FindStringSubmatch(written); parts != nil {
		amount, _ := strconv.ParseFloat(parts[1], 64)
		if amount *= megabytesIn[strings.ToLower(parts[2])]; amount >= 1 && amount <= cluster.MaxAmount {
			return int64(math.Ceil(amount))
		}
	}
	if ok {
		v.fail("%.60q is not a size; give one such as 512 (in MB), 512MB or 1.5GB", written)
	}
	return 0
}
