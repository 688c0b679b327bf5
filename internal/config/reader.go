package config

import (
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	rm = "yarn.resourcemanager."
	nm = "yarn.nodemanager."

	maxErrors   = 20 // Enough for one sitting; later ones often follow from these.
	maxWarnings = 1000
	// maxMillis is about 100 years: a time.Duration holds it, and so does a sum of two.
	maxMillis = 100 * 365 * 24 * 3600 * 1000
)

// reader hands out settings, remembers which were asked for, and gathers what is wrong with them.
// After an error it goes on with a default, so that one run finds several.
type reader struct {
	files   fs.FS
	set     *conf.Set
	scope   conf.Scope
	cluster *api.Config
	units   map[string]string // The unit of each named resource.

	read              map[string]setting // The keys that were asked for and are set.
	used              map[string]bool    // Those, and the keys that served them as variables.
	errors            Problems
	warnings, ignored []Problem
	warned            map[Problem]bool
	queues, bytes     int // Counted against maxQueues and maxConfigBytes.
}

func newReader(files fs.FS, scope conf.Scope) *reader {
	return &reader{
		files: files, set: conf.NewSet(files), scope: scope,
		cluster: &api.Config{Settings: map[string]string{}},
		units:   map[string]string{}, read: map[string]setting{}, used: map[string]bool{}, warned: map[Problem]bool{},
	}
}

func (r *reader) failed() bool { return len(r.errors) > 0 }

func (r *reader) report(err error) {
	if err == nil {
		return
	}
	p, ok := errors.AsType[Problem](err)
	if !ok {
		p.Message = err.Error()
	}
	if len(r.errors) < maxErrors && !slices.Contains(r.errors, p) {
		r.errors = append(r.errors, p)
	}
}

func (r *reader) warn(p Problem) {
	if !r.warned[p] && len(r.warnings) <= maxWarnings {
		r.warned[p] = true
		r.warnings = append(r.warnings, p)
	}
}

// get returns the first of the keys that is set. All of them count as read.
func (r *reader) get(keys ...string) setting {
	result := setting{r: r}
	for i, key := range keys {
		if s := r.lookup(key); i == 0 || s.found && !result.found {
			result = s
		}
	}
	return result
}

func (r *reader) lookup(key string) setting {
	if s, ok := r.read[key]; ok {
		return s
	}
	s := setting{r: r, Property: conf.Property{Key: key}}
	p, ok := r.set.Lookup(key)
	if ok || key != legacyMappingsKey { // Hadoop's own capacity-scheduler.xml leaves that one empty.
		for _, w := range r.set.Warnings(key) {
			r.warn(w)
		}
	}
	if !ok || r.exhausted() {
		return s
	}
	x, err := r.set.Expand(p, r.scope)
	if err == nil && !utf8.ValidString(x.Value) { // The log could not hold it.
		err = p.Problemf(key, "an environment variable in it is not UTF-8 text; correct the variable")
	}
	r.report(err)
	if x.Warning != nil {
		r.warn(*x.Warning)
	}
	s.Property, s.text, s.unbound = p, x.Value, x.Warning
	s.found = err == nil && r.spend(s, len(key)+len(x.Value))
	for _, used := range append(x.Used, p) {
		r.record(used.Key, used.Raw)
		r.used[used.Key] = true
	}
	r.read[key] = s
	return s
}

// secretKey is the kind of name that Hadoop itself hides. A key that clew reads is never secret, but a variable may be.
var secretKey = regexp.MustCompile(`(?i)secret|passw|passphrase|credential|token|oauth|[._-]key$|\.auth$`)

func (r *reader) record(key, raw string) {
	if isSchedulerKey(key) || !secretKey.MatchString(key) { // A queue may well be named "tokens".
		r.cluster.Settings[key] = raw
	}
}
