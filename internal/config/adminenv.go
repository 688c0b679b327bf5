package config

import (
	"regexp"
	"strings"

	"github.com/clew/clew/internal/hadoop/conf"
)

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// adminEnv reads NAME=VALUE pairs, and then the keys for one variable each, whose values may hold commas.
func (r *reader) adminEnv() (variables map[string]string) {
	const key = nm + "admin-env"
	add := func(s setting, pair string) {
		name, value, isPair := strings.Cut(pair, "=")
		if !isPair || !variableName.MatchString(name) {
			s.warnf("%s is not NAME=VALUE, and is skipped; put a value with commas in the key %s.NAME", conf.Shorten(name), key)
			return
		} else if variables == nil {
			variables = map[string]string{}
		}
		variables[name] = value
	}
	list := r.get(key)
	for _, pair := range conf.SplitCommas(list.text) {
		add(list, pair)
	}
	for _, own := range r.set.Keys(key + ".") {
		add(r.get(own), own[len(key)+1:]+"="+r.get(own).trimmed(""))
	}
	return variables
}
