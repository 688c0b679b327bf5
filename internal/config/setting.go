package config

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

// setting is the value of a key or of an element of the allocation file. Its methods return
// the default that they are given if it is absent or wrong.
type setting struct {
	conf.Property
	r       *reader
	found   bool
	text    string   // With variables expanded. Messages show Raw, since a variable may hold a secret.
	unbound *Problem // Why a variable was left in text.
}

func (s setting) failf(format string, args ...any) { s.r.report(s.Problemf(s.Key, format, args...)) }
func (s setting) warnf(format string, args ...any) { s.r.warn(s.Problemf(s.Key, format, args...)) }

// refuse reports an error whose message completes a sentence that begins with the value.
func (s setting) refuse(format string, args ...any) {
	if s.unbound != nil {
		s.r.report(*s.unbound)
		return
	}
	s.failf("%q %s", conf.Shorten(s.Raw), fmt.Sprintf(format, args...))
}

func (s setting) trimmed(fallback string) string {
	if !s.found {
		return fallback
	}
	return conf.Trim(s.text)
}

func (s setting) integer(fallback, least, most int64) int64 {
	if !s.found {
		return fallback
	}
	n, err := conf.ParseInt(s.text)
	switch {
	case err != nil:
		s.refuse("%v", err)
	case n < least || n > most:
		s.refuse("is out of range; write a number from %d to %d", least, most)
	default:
		return n
	}
	return fallback
}

func (s setting) int32(fallback, least int32) int32 {
	return int32(s.integer(int64(fallback), int64(least), math.MaxInt32))
}

// limit reads a count for which absence, or Java's largest int, means no limit.
func (s setting) limit() *int32 {
	if n := s.int32(math.MaxInt32, 0); n != math.MaxInt32 {
		return &n
	}
	return nil
}

func (s setting) millis(fallback, least int64) int64 { return s.integer(fallback, least, maxMillis) }

// seconds returns milliseconds, or -1 for any negative value. A time past maxMillis means "never" and is cut to it.
func (s setting) seconds(fallbackMillis int64) int64 {
	if !s.found {
		return fallbackMillis
	}
	n := s.integer(0, math.MinInt64, math.MaxInt64)
	if n < 0 {
		return -1
	}
	return min(n, maxMillis/1000) * 1000
}

// duration reads a time with a unit, for clew's own keys, and returns milliseconds.
func (s setting) duration(fallbackMillis int64) int64 {
	if !s.found {
		return fallbackMillis
	}
	d, err := conf.ParseDuration(s.text, time.Millisecond)
	if err != nil {
		s.refuse("%v", err)
	} else if d < 0 || d > time.Hour {
		s.refuse("is out of range; write a time from 0 to 1h")
	}
	return d.Milliseconds()
}

func (s setting) number(fallback, least, most float64) float64 {
	if !s.found {
		return fallback
	}
	f, err := conf.ParseFloat(s.text)
	switch {
	case err != nil:
		s.refuse("%v", err)
	case f < least || f > most:
		s.refuse("is out of range; write a number from %s to %s", formatNumber(least), formatNumber(most))
	default:
		return f
	}
	return fallback
}

func (s setting) boolean(fallback bool) bool {
	if !s.found {
		return fallback
	}
	value, ok := conf.ParseBool(s.text)
	if !ok {
		s.warnf("%q is not a boolean, so the default, %t, applies; write true or false", conf.Shorten(s.Raw), fallback)
		return fallback
	}
	return value
}

// acl reads an access control list. Absent, it holds everyone or nobody.
func (s setting) acl(everyone bool) *api.Acl {
	if !s.found {
		return &api.Acl{Everyone: everyone}
	}
	acl := conf.ParseACL(s.text)
	if acl.Doubtful {
		s.warnf("the first blank ends the users, so %s are read as groups; write user1,user2 group1,group2 on one line with no other blank",
			conf.Shorten(fmt.Sprintf("%q", acl.Groups)))
	}
	if slices.Contains(acl.Users, "*") || slices.Contains(acl.Groups, "*") {
		s.warnf("a * in a list is read as a name; write * alone for everyone")
	}
	if names := strings.Join(append(acl.Users, acl.Groups...), ","); conf.Printable(names) != names {
		s.warnf("a name in %q holds a tab or an invisible character, so it matches nobody; divide users from groups by a plain blank", conf.Shorten(s.Raw))
	}
	return &api.Acl{Everyone: acl.Everyone, Users: sortedSet(acl.Users), Groups: sortedSet(acl.Groups)}
}

// unionACL keeps the names beside "*", which under token authentication makes nobody an administrator.
func unionACL(lists ...*api.Acl) *api.Acl {
	var users, groups []string
	everyone := false
	for _, acl := range lists {
		everyone = everyone || acl.GetEveryone()
		users, groups = append(users, acl.GetUsers()...), append(groups, acl.GetGroups()...)
	}
	return &api.Acl{Everyone: everyone, Users: sortedSet(users), Groups: sortedSet(groups)}
}

func sortedSet(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// formatNumber writes at most four decimals, and no exponent.
func formatNumber(f float64) string {
	return strconv.FormatFloat(math.Round(f*1e4)/1e4, 'f', -1, 64)
}

// namedFile reads the file that the setting names, relative to the configuration directory.
func (s setting) namedFile() ([]byte, bool) {
	name, local := conf.LocalName(conf.Trim(s.text))
	if !local || !conf.Exists(s.r.files, name) {
		s.refuse("is not a file on this machine; write a path, absolute or relative to the configuration directory")
		return nil, false
	}
	data, err := conf.ReadFile(s.r.files, name)
	s.r.report(err)
	return data, err == nil
}
