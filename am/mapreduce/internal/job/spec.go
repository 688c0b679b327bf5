// Package job is what the command, the master and the tasks of a MapReduce job agree on.
package job

import (
	"time"

	"github.com/clew/clew/am/mapreduce/internal/keys"
	"github.com/clew/clew/am/mapreduce/internal/lines"
	"github.com/clew/clew/am/mapreduce/internal/storage"
	"github.com/clew/clew/api"
)

// Spec is a job whose settings have been checked. It travels as JSON, so fields are only added.
type Spec struct {
	Output storage.Location
	// OutputEnding names the compression of the parts: .gz, .deflate, .zst or none.
	OutputEnding string
	OutputFormat lines.Format
	// LazyOutput makes no part that would be empty.
	LazyOutput bool

	Map, Reduce Phase
	Combiner    Program
	// Delimiter ends the lines of input, if it is not LF, CR or CRLF.
	Delimiter string
	// KeyedInput, if set, parts each line of input into key and value. Otherwise a line's key is its offset.
	KeyedInput *lines.Format
	// PassKeys gives the mapper the keys of input, and not only the values.
	PassKeys bool
	// Partitioner picks the stretches of a key that are hashed. With none, all of it is.
	Partitioner *keys.Fields
	Order       keys.Fields

	SortMB, MergeFactor, Fetchers int64
	// FetchPatience is how long a node may be out of reach before its map output counts as lost.
	FetchPatience time.Duration
	// Timeout is how long a program may neither read nor write. 0 is for ever.
	Timeout time.Duration
	// SlowStart is the share of the maps that must have finished before a reducer starts.
	SlowStart      float64
	IgnoreExitCode bool
	// UnreadAfter is how many lines a program must write before it may stop reading.
	UnreadAfter    int64
	ReporterPrefix string

	Files []*api.File
	// Settings are passed on to the programs.
	Settings map[string]string
}

// Phase describes the maps or the reducers.
type Phase struct {
	Tasks    int
	Program  Program
	Resource *api.Resource
	Label    string
	// MaxTries counts the tries that fail by their own fault.
	MaxTries int
	// MaxRunning is 0 for no limit.
	MaxRunning int
	Speculate  bool
	// Environment holds NAME=VALUE, where a value may refer to $NAME.
	Environment []string
}

// Program is a command, the built-in aggregator or, with neither, the identity.
type Program struct {
	Command   []string
	Aggregate bool
	// In and Out are how the command reads and writes records.
	In, Out lines.Format
}

// Identity reports whether records pass unchanged.
func (p Program) Identity() bool { return len(p.Command) == 0 && !p.Aggregate }

// Phase returns the maps or the reducers.
func (s *Spec) Phase(kind Kind) *Phase {
	if kind == Map {
		return &s.Map
	}
	return &s.Reduce
}

// Writes reports whether tasks of a kind write the job's output.
func (s *Spec) Writes(kind Kind) bool { return kind == Reduce || s.Reduce.Tasks == 0 }

// HasOffsetKeys reports whether the keys that are sorted are offsets of input lines.
func (s *Spec) HasOffsetKeys() bool { return s.Map.Program.Identity() && s.KeyedInput == nil }

// maxLineBytes keeps a record's offsets within 32 bits.
const maxLineBytes = 256 << 20

// MaxLine is the longest line that a task takes: an eighth of its memory. A merge holds two at once,
// beside the one that its program writes.
func (p *Phase) MaxLine() int { return int(min(p.Resource.GetMemoryMb()<<20/8, maxLineBytes)) }

// SortBytes is the memory in which a task sorts or merges. It leaves most of the container to the program.
func (s *Spec) SortBytes(kind Kind) int {
	return int(min(s.SortMB<<20, s.Phase(kind).Resource.GetMemoryMb()<<20/4))
}
