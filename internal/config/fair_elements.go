package config

import (
	"math"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

// elements are the children of one or more XML elements, by name. Those never taken are reported as ignored.
type elements struct {
	r      *reader
	prefix string // Makes an element's name into a key.
	all    []*conf.Element
	taken  map[string]bool
}

func (r *reader) childrenOf(prefix string, parents ...*conf.Element) elements {
	es := elements{r: r, prefix: prefix, taken: map[string]bool{}}
	for _, parent := range parents {
		es.all = append(es.all, parent.Children...)
	}
	return es
}

func (es elements) take(names ...string) []*conf.Element {
	var found []*conf.Element
	for _, name := range names {
		es.taken[name] = true
	}
	for _, e := range es.all {
		if slices.Contains(names, e.Name) {
			found = append(found, e)
		}
	}
	return found
}

// get returns the last element with one of the names, which are spellings of one setting.
func (es elements) get(names ...string) setting {
	s := setting{r: es.r}
	for _, e := range es.take(names...) {
		if s.found && conf.Trim(s.text) != conf.Trim(e.Text) {
			es.r.warn(e.Problemf(s.Key, "replaces the value on line %d; remove one of the two", s.Line))
		}
		s = es.r.elementSetting(e, es.prefix+names[0])
		s.found = e.Text != ""
		if !s.found {
			s.failf("the element is empty; give it a value (in an ACL, one blank means nobody), or remove it")
		}
		if es.r.spend(s, len(s.Key)+len(e.Text)) {
			es.r.cluster.Settings[s.Key] = e.Text
		}
	}
	return s
}

func (r *reader) elementSetting(e *conf.Element, key string) setting {
	return setting{r: r, Property: conf.Property{Position: e.Position, Key: key, Raw: e.Text}, text: e.Text}
}

func (es elements) reportRest() {
	for _, e := range es.all {
		if !es.taken[e.Name] {
			es.r.ignored = append(es.r.ignored, e.Problemf(conf.Shorten(es.prefix)+e.Name, "clew does not read this element here"))
		}
	}
}

var fairOrderings = map[string]api.Ordering{
	"fair": api.Ordering_ORDERING_FAIR, "fairsharepolicy": api.Ordering_ORDERING_FAIR,
	"drf": api.Ordering_ORDERING_DRF, "dominantresourcefairnesspolicy": api.Ordering_ORDERING_DRF,
	"fifo": api.Ordering_ORDERING_FIFO, "fifopolicy": api.Ordering_ORDERING_FIFO,
}

func (s setting) fairOrdering(fallback api.Ordering) api.Ordering {
	ordering, known := fairOrderings[strings.ToLower(className(s.trimmed("")))]
	if known {
		return ordering
	}
	if s.found {
		s.refuse("is not a known policy; write fair, drf or fifo")
	}
	return fallback
}

// fraction reads a number and brings it between 0 and 1.
func (s setting) fraction(fallback float64) float64 {
	f := s.number(fallback, -math.MaxInt32, math.MaxInt32)
	bounded := min(1, max(0, f))
	if bounded != f {
		s.warnf("%s is read as %s; write a fraction from 0 to 1", formatNumber(f), formatNumber(bounded))
	}
	return bounded
}

func (s setting) masterShare(fallback *float64) *float64 {
	switch {
	case !s.found:
		return fallback
	case s.number(0, -math.MaxInt32, math.MaxInt32) == -1:
		return nil
	}
	return new(s.fraction(0))
}

// timeout reads seconds as milliseconds. Without a value, or with a negative one, the inherited time applies.
func (s setting) timeout(inherited *int64) *int64 {
	if ms := s.seconds(-1); ms >= 0 {
		return &ms
	}
	return inherited
}
