package job

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/clew/clew/internal/hadoop/conf"
)

// Settings are a job's -D values. They note which were read, and the first that was refused.
type Settings struct {
	values map[string]string
	spelt  map[string]string // The name that the user gave, by the current one.
	read   map[string]bool
	err    error
}

// NewSettings returns none.
func NewSettings() *Settings {
	return &Settings{values: map[string]string{}, spelt: map[string]string{}, read: map[string]bool{}}
}

// Set replaces a value, whichever of its names either had.
func (s *Settings) Set(key, value string) {
	current := CurrentName(key)
	s.values[current], s.spelt[current] = value, key
	if !utf8.ValidString(key+value) || strings.Contains(key+value, "\x00") {
		s.refuse(current, "it must be UTF-8, with no NUL")
	}
}

// Err returns the first refusal.
func (s *Settings) Err() error { return s.err }

func (s *Settings) refuse(key, format string, args ...any) {
	s.err = cmp.Or(s.err, fmt.Errorf("%.200s is %.200q: %s", s.spelt[key], s.values[key], fmt.Sprintf(format, args...)))
}

func (s *Settings) has(key string) bool {
	_, set := s.values[key]
	return set
}

// Text returns a value as it is written.
func (s *Settings) Text(key, otherwise string) string {
	if s.read[key] = true; s.has(key) {
		return s.values[key]
	}
	return otherwise
}

func (s *Settings) word(key, otherwise string) string {
	return cmp.Or(conf.Trim(s.Text(key, "")), otherwise)
}

func (s *Settings) number(key string, otherwise, least, most int64) int64 {
	return s.parsed(conf.ParseInt, key, otherwise, least, most)
}

// size also takes a unit, as in 64m.
func (s *Settings) size(key string, otherwise, least int64) int64 {
	return s.parsed(conf.ParseSize, key, otherwise, least, math.MaxInt64)
}

func (s *Settings) parsed(parse func(string) (int64, error), key string, otherwise, least, most int64) int64 {
	word := s.word(key, "")
	n, err := parse(word)
	if err == nil && least <= n && n <= most {
		return n
	} else if word != "" {
		s.refuse(key, "give a whole number from %d to %d", least, most)
	}
	return otherwise
}

func (s *Settings) share(key string, otherwise float64) float64 {
	word := s.word(key, "")
	share, err := conf.ParseFloat(word)
	if err == nil && 0 <= share && share <= 1 {
		return share
	} else if word != "" {
		s.refuse(key, "give a number from 0 to 1")
	}
	return otherwise
}

func (s *Settings) flag(key string, otherwise bool) bool {
	word := s.word(key, "")
	if value, ok := conf.ParseBool(word); ok {
		return value
	} else if word != "" {
		s.refuse(key, "give true or false")
	}
	return otherwise
}

// class returns which of Hadoop's own classes a key names, or "" if it is not set.
func (s *Settings) class(key string, known ...string) string {
	name := s.word(key, "")
	if short := hadoopClass(name); slices.Contains(known, short) {
		return short
	} else if name != "" {
		s.refuse(key, "clew runs no Java, and has built in only %s", cmp.Or(strings.Join(known, ", "), "the default"))
	}
	return ""
}

// hadoopClass returns the last part of the name of a class of Hadoop's, or "" for another's.
func hadoopClass(name string) string {
	if dot := strings.LastIndexByte(name, '.'); dot < 0 || strings.HasPrefix(name, "org.apache.hadoop.") {
		return name[dot+1:]
	}
	return ""
}

// Ignored lists the keys that were set and not read, and that look like Hadoop's. Others are for the programs.
func (s *Settings) Ignored() (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(s.values)) {
		family, _, dotted := strings.Cut(key, ".")
		if !s.read[key] && dotted && slices.Contains([]string{"mapreduce", "mapred", "stream", "yarn", "fs", "dfs", "io", "map", "num", "hadoop", "clew"}, family) {
			keys = append(keys, s.spelt[key])
		}
	}
	return keys
}

// Passed returns the settings that programs get, which leaves out those for S3.
func (s *Settings) Passed() map[string]string {
	passed := maps.Clone(s.values)
	maps.DeleteFunc(passed, func(key, _ string) bool { return strings.HasPrefix(key, "fs.s3") })
	return passed
}

// Words splits a command as Hadoop Streaming does. There is no shell and no escape: spaces part words,
// quotes of either kind keep them together, and a quote also ends the word before it.
func Words(command string) (words []string, err error) {
	if !utf8.ValidString(command) {
		return nil, errors.New("it is not UTF-8; put it in a script")
	}
	quote, start := byte(0), 0
	for i := 0; i <= len(command); i++ {
		switch {
		case i == len(command), quote == 0 && command[i] == ' ':
		case quote == 0 && (command[i] == '\'' || command[i] == '"'):
			quote = command[i]
		case quote != 0 && command[i] == quote:
			quote = 0
		default:
			continue
		}
		if i > start {
			words = append(words, command[start:i])
		}
		start = i + 1
	}
	if len(words) == 0 {
		return nil, errors.New("it names no program")
	}
	return words, nil
}
