package job

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/clew/clew/am/mapreduce/internal/keys"
	"github.com/clew/clew/am/mapreduce/internal/lines"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	// maxReducers bounds what a map keeps for each spill, and the size of its index.
	maxReducers = 10_000
	// defaultTaskMB leaves a program about as much as Hadoop's 1,024 MB do beside a JVM.
	defaultTaskMB = 512
	// leastMB is what clew's own part of a task or a master needs.
	leastMB = 64
	mostMB  = 1 << 30
)

// UnreadKey is Hadoop's name for Spec.UnreadAfter.
const UnreadKey = "stream.minRecWrittenToEnableSkip_"

// Spec reads the settings that the master and the tasks need. The commands are those of -mapper, -combiner
// and -reducer. The result is of use only if Err is nil.
func (s *Settings) Spec(mapper, combiner, reducer string) *Spec {
	const most = math.MaxInt32
	spec := &Spec{
		Map: s.phase(Map), Reduce: s.phase(Reduce),
		OutputFormat:   lines.Format{Separator: s.Text("mapreduce.output.textoutputformat.separator", "\t")},
		OutputEnding:   s.outputEnding(),
		LazyOutput:     s.flag(LazyOutputKey, false),
		Delimiter:      s.Text("textinputformat.record.delimiter", ""),
		SortMB:         s.number("mapreduce.task.io.sort.mb", 100, 1, 2047),
		MergeFactor:    s.number("mapreduce.task.io.sort.factor", 128, 2, most),
		Fetchers:       s.number("mapreduce.reduce.shuffle.parallelcopies", 5, 1, 1000),
		FetchPatience:  time.Duration(s.number("mapreduce.reduce.shuffle.fetch.retry.timeout-ms", 5000, 0, most)) * time.Millisecond,
		Timeout:        time.Duration(s.number("mapreduce.task.timeout", 600_000, 0, math.MaxInt64/2/int64(time.Millisecond))) * time.Millisecond,
		SlowStart:      s.share("mapreduce.job.reduce.slowstart.completedmaps", 0.05),
		IgnoreExitCode: !s.flag("stream.non.zero.exit.is.failure", true),
		UnreadAfter:    s.number(UnreadKey, math.MaxInt64, 0, math.MaxInt64),
		ReporterPrefix: s.Text("stream.stderr.reporter.prefix", "reporter:"),
	}
	if spec.Reduce.Tasks = int(s.number(ReducersKey, 1, 0, maxReducers)); reducer == "NONE" {
		spec.Reduce.Tasks, reducer = 0, ""
	}
	s.programs(spec, mapper, combiner, reducer)
	s.formats(spec)
	s.ordering(spec)
	return spec
}

func (s *Settings) phase(kind Kind) Phase {
	key := "mapreduce." + string(kind) + "."
	p := Phase{
		Resource:   &api.Resource{MemoryMb: defaultTaskMB, Vcores: s.number(key+"cpu.vcores", 1, 1, math.MaxInt32)},
		Label:      s.word(key+"node-label-expression", ""),
		MaxTries:   int(s.number(key+"maxattempts", 4, 1, 1000)),
		MaxRunning: int(max(0, s.number("mapreduce.job.running."+string(kind)+".limit", 0, -1, math.MaxInt32))),
		Speculate:  s.flag(key+"speculative", true),
	}
	if s.word(key+"memory.mb", "-1") != "-1" { // Hadoop's own default.
		p.Resource.MemoryMb = s.number(key+"memory.mb", defaultTaskMB, leastMB, mostMB)
	}
	for _, pair := range conf.SplitCommas(s.Text(key+"env", s.Text("mapred.child.env", ""))) {
		if strings.Contains(pair, "=") {
			p.Environment = append(p.Environment, pair)
		} else if last := len(p.Environment) - 1; last >= 0 { // The comma was part of a value.
			p.Environment[last] += "," + pair
		}
	}
	return p
}

func (s *Settings) programs(spec *Spec, mapper, combiner, reducer string) {
	spec.Map.Program, spec.Reduce.Program = s.program("-mapper", mapper, Map), s.program("-reducer", reducer, Reduce)
	spec.Combiner = s.program("-combiner", combiner, Reduce)
	// Hadoop would cut the combiner's keys shorter than the mapper's, and so spoil their order.
	if out := &spec.Combiner.Out; out.Separator == spec.Map.Program.Out.Separator && !s.has("stream.num.reduce.output.key.fields") {
		out.KeyFields = spec.Map.Program.Out.KeyFields
	}
	if spec.Reduce.Program.Aggregate {
		spec.Combiner = Program{Aggregate: true}
	}
	last := spec.Reduce.Program
	if spec.Reduce.Tasks == 0 || last.Identity() {
		last = spec.Map.Program
	}
	spec.OutputFormat.KeyOnly = last.Out.KeyOnly
}

func (s *Settings) program(option, command string, kind Kind) (p Program) {
	format := func(direction string) lines.Format {
		key := "stream." + string(kind) + "." + direction
		identifier := strings.ToLower(s.word(key, "text"))
		if identifier != "text" && identifier != "keyonlytext" {
			s.refuse(key, "clew has only text and keyonlytext")
		}
		return lines.Format{Separator: s.Text(key+".field.separator", "\t"), KeyOnly: identifier == "keyonlytext"}
	}
	p.In, p.Out = format("input"), format("output")
	p.Out.KeyFields = int(s.number("stream.num."+string(kind)+".output.key.fields", 1, 0, math.MaxInt32))
	var err error
	switch class := hadoopClass(command); {
	case command == "", class == "IdentityMapper", class == "IdentityReducer":
	case option == "-reducer" && (strings.EqualFold(command, "aggregate") || class == "ValueAggregatorReducer"),
		option == "-combiner" && class == "ValueAggregatorCombiner":
		p.Aggregate = true
	case regexp.MustCompile(`^([a-z]\w*\.){2,}[A-Z][\w$]*[a-z][\w$]*$`).MatchString(command):
		err = fmt.Errorf("clew runs no Java class; give a command, or submit the job with `hadoop jar`; if it is a file, write ./%.200s", command)
	default:
		p.Command, err = Words(command)
	}
	if err != nil {
		s.err = cmp.Or(s.err, fmt.Errorf("%s is %.200q: %w", option, command, err))
	}
	return p
}

func (s *Settings) inputClass() string {
	return cmp.Or(s.class(InputFormatKey, "TextInputFormat", "KeyValueTextInputFormat", "NLineInputFormat"), "TextInputFormat")
}

func (s *Settings) formats(spec *Spec) {
	s.class(OutputClassKey, "TextOutputFormat")
	spec.PassKeys = !s.flag("stream.map.input.ignoreKey", s.inputClass() == "TextInputFormat" && !spec.Map.Program.In.KeyOnly)
	if s.inputClass() == "KeyValueTextInputFormat" {
		separator := cmp.Or(s.Text("mapreduce.input.keyvaluelinerecordreader.key.value.separator", ""), "\t")
		spec.KeyedInput = &lines.Format{Separator: separator[:1]} // Hadoop takes only its first character.
		if separator[0] >= 0x80 {
			s.refuse("mapreduce.input.keyvaluelinerecordreader.key.value.separator", "give an ASCII character")
		}
	}
	// These would change the result, so it is not enough to report them.
	for _, key := range []string{"mapred.output.value.groupfn.class", "mapreduce.job.output.group.comparator.class",
		"mapreduce.input.pathFilter.class", "mapred.input.pathFilter.class", "stream.recordreader.class",
		"mapred.mapper.class", "mapred.combiner.class", "mapred.reducer.class"} {
		s.class(key)
	}
}

func (s *Settings) outputEnding() string {
	if !s.flag(outputFormat+"compress", false) {
		s.Text(outputFormat+"compress.codec", "")
		return ""
	}
	switch s.class(outputFormat+"compress.codec", "GzipCodec", "DefaultCodec", "DeflateCodec", "ZStandardCodec") {
	case "GzipCodec":
		return ".gz"
	case "ZStandardCodec":
		return ".zst"
	}
	return ".deflate"
}

func (s *Settings) ordering(spec *Spec) {
	fields := func(key string) keys.Fields {
		ranges, err := keys.ParseRanges(s.Text(key, ""))
		if err != nil {
			s.refuse(key, "%v", err)
		}
		return keys.Fields{Separator: cmp.Or(s.Text("mapreduce.map.output.key.field.separator", ""), "\t"), Ranges: ranges}
	}
	if s.class("mapreduce.job.output.key.comparator.class", "KeyFieldBasedComparator") != "" {
		spec.Order = fields("mapreduce.partition.keycomparator.options")
	} else if spec.HasOffsetKeys() {
		spec.Order.Ranges = []keys.Range{{FirstField: 1, FirstChar: 1, Numeric: true}}
	}
	if s.class(PartitionerKey, "HashPartitioner", "KeyFieldBasedPartitioner") != "KeyFieldBasedPartitioner" {
		return
	}
	spec.Partitioner = new(fields("mapreduce.partition.keypartitioner.options"))
	if count := s.number("num.key.fields.for.partition", -1, 0, math.MaxInt32); count == 0 {
		spec.Partitioner.Ranges = nil
	} else if count > 0 {
		spec.Partitioner.Ranges = []keys.Range{{FirstField: 1, FirstChar: 1, LastField: int(count)}}
	}
}
