package job

import "strings"

const (
	inputFormat  = "mapreduce.input.fileinputformat."
	outputFormat = "mapreduce.output.fileoutputformat."
)

// The keys that options of the command stand for.
const (
	ReducersKey    = "mapreduce.job.reduces"
	InputFormatKey = "mapred.input.format.class"
	OutputClassKey = "mapred.output.format.class"
	PartitionerKey = "mapred.partitioner.class"
	LazyOutputKey  = "clew.mapreduce.output.lazy"
)

// CurrentName returns the name that Hadoop has for a key today.
func CurrentName(key string) string {
	for _, name := range renamed {
		if name.old == key {
			return name.current
		}
	}
	return key
}

// renamed holds the old names of the keys that clew reads, or sets for a program.
var renamed = [...]struct{ old, current string }{
	{"fs.default.name", "fs.defaultFS"},
	{"io.sort.factor", "mapreduce.task.io.sort.factor"},
	{"io.sort.mb", "mapreduce.task.io.sort.mb"},
	{"job.local.dir", "mapreduce.job.local.dir"},
	{"key.value.separator.in.input.line", "mapreduce.input.keyvaluelinerecordreader.key.value.separator"},
	{"map.input.file", "mapreduce.map.input.file"},
	{"map.input.length", "mapreduce.map.input.length"},
	{"map.input.start", "mapreduce.map.input.start"},
	{"map.output.key.field.separator", "mapreduce.map.output.key.field.separator"},
	{"mapred.input.dir", inputFormat + "inputdir"},
	{"mapred.input.dir.recursive", inputFormat + "input.dir.recursive"},
	{"mapred.job.id", "mapreduce.job.id"},
	{"mapred.job.map.memory.mb", "mapreduce.map.memory.mb"},
	{"mapred.job.name", "mapreduce.job.name"},
	{"mapred.job.priority", "mapreduce.job.priority"},
	{"mapred.job.queue.name", "mapreduce.job.queuename"},
	{"mapred.job.reduce.memory.mb", "mapreduce.reduce.memory.mb"},
	{"mapred.line.input.format.linespermap", "mapreduce.input.lineinputformat.linespermap"},
	{"mapred.map.child.env", "mapreduce.map.env"},
	{"mapred.map.max.attempts", "mapreduce.map.maxattempts"},
	{"mapred.map.tasks", "mapreduce.job.maps"},
	{"mapred.map.tasks.speculative.execution", "mapreduce.map.speculative"},
	{"mapred.max.split.size", inputFormat + "split.maxsize"},
	{"mapred.min.split.size", inputFormat + "split.minsize"},
	{"mapred.output.compress", outputFormat + "compress"},
	{"mapred.output.compression.codec", outputFormat + "compress.codec"},
	{"mapred.output.dir", outputFormat + "outputdir"},
	{"mapred.output.key.comparator.class", "mapreduce.job.output.key.comparator.class"},
	{"mapred.reduce.child.env", "mapreduce.reduce.env"},
	{"mapred.reduce.max.attempts", "mapreduce.reduce.maxattempts"},
	{"mapred.reduce.parallel.copies", "mapreduce.reduce.shuffle.parallelcopies"},
	{"mapred.reduce.slowstart.completed.maps", "mapreduce.job.reduce.slowstart.completedmaps"},
	{"mapred.reduce.tasks", ReducersKey},
	{"mapred.reduce.tasks.speculative.execution", "mapreduce.reduce.speculative"},
	{"mapred.task.id", "mapreduce.task.attempt.id"},
	{"mapred.task.is.map", "mapreduce.task.ismap"},
	{"mapred.task.partition", "mapreduce.task.partition"},
	{"mapred.task.timeout", "mapreduce.task.timeout"},
	{"mapred.text.key.comparator.options", "mapreduce.partition.keycomparator.options"},
	{"mapred.text.key.partitioner.options", "mapreduce.partition.keypartitioner.options"},
	{"mapred.textoutputformat.separator", "mapreduce.output.textoutputformat.separator"},
	{"mapred.tip.id", "mapreduce.task.id"},
	{"mapred.work.output.dir", "mapreduce.task.output.dir"},
	{"user.name", "mapreduce.job.user.name"},
}

// Variables spells settings as a program finds them: under both names, with _ for all but letters and digits.
func Variables(settings map[string]string) (variables []string) {
	add := func(key, value string) {
		variables = append(variables, strings.Map(func(r rune) rune {
			if '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
				return r
			}
			return '_'
		}, key)+"="+value)
	}
	for key, value := range settings {
		add(key, value)
	}
	for _, name := range renamed {
		if value, set := settings[name.current]; set {
			add(name.old, value)
		}
	}
	return variables
}
