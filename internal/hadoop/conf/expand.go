package conf

import (
	"regexp"
	"strings"
)

// maxSubstitutions is Hadoop's bound, which is also how it ends a cycle.
const maxSubstitutions = 20

var variable = regexp.MustCompile(`\$\{([^}$ ]+)\}`)

// Scope supplies the variables that no file defines.
type Scope struct {
	// Env looks up ${env.NAME}. It may be nil.
	Env func(name string) (string, bool)
	// System holds Java's system properties, such as user.name, which win over the files.
	System map[string]string
	// Defaults are used for a key that no file sets.
	Defaults map[string]string
}

// Expansion is a value with its variables replaced.
type Expansion struct {
	Value string
	// Used are the properties that were substituted.
	Used []Property
	// Warning is set if a variable was left as written.
	Warning *Problem
}

// Expand replaces variables, leftmost first. An error is a Problem.
func (s *Set) Expand(p Property, scope Scope) (Expansion, error) {
	x := Expansion{Value: p.Raw}
	var names []string
	for range maxSubstitutions {
		at := variable.FindStringSubmatchIndex(x.Value)
		if at == nil {
			return x, nil
		}
		reference, name := x.Value[at[0]:at[1]], x.Value[at[2]:at[3]]
		value, bound := scope.override(name)
		if source, ok := s.properties[name]; ok && !bound {
			value, bound = source.Raw, true
			x.Used = append(x.Used, source)
		}
		if !bound {
			value, bound = scope.Defaults[name]
		}
		if !bound {
			x.Warning = new(p.Problemf(p.Key, "%s is not set, so it and the variables after it stay as written; set it", Shorten(reference)))
			return x, nil
		}
		if strings.Contains(value, reference) {
			x.Value = p.Raw
			x.Warning = new(p.Problemf(p.Key, "%s refers to itself, so the value stays as written; break the cycle", Shorten(reference)))
			return x, nil
		}
		x.Value = x.Value[:at[0]] + value + x.Value[at[1]:]
		if len(x.Value) > MaxValueBytes {
			return x, p.Problemf(p.Key, "the value expands past the limit of %d MiB; shorten it", MaxValueBytes>>20)
		}
		names = append(names, reference)
	}
	return x, p.Problemf(p.Key, "a cycle of variables, or %d of them or more (%s ...); break the cycle or use fewer",
		maxSubstitutions, Shorten(strings.Join(names[:5], " -> ")))
}

// override finds a variable that wins over the files.
func (scope Scope) override(name string) (string, bool) {
	env, isEnv := strings.CutPrefix(name, "env.")
	if !isEnv || env == "" {
		value, ok := scope.System[name]
		return value, ok
	}
	env, fallback, hasFallback := strings.Cut(env, "-")
	alsoIfEmpty := false
	if hasFallback {
		env, alsoIfEmpty = strings.CutSuffix(env, ":")
	}
	value, set := "", false
	if scope.Env != nil {
		value, set = scope.Env(env)
	}
	if hasFallback && (!set || alsoIfEmpty && value == "") {
		return fallback, true
	}
	return value, set
}
