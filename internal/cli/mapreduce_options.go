package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/clew/clew/am/mapreduce"
	"github.com/clew/clew/internal/hadoop/conf"
)

// streamingOptions are Hadoop Streaming's, and Hadoop's generic ones.
type streamingOptions struct {
	inputs, files, archives, environment, confFiles []string
	// shipped are the files of -file, whose paths a command may use.
	shipped []string
	// defined come from -D, and implied from options such as -numReduceTasks, which win.
	defined, implied                  []string
	output, mapper, combiner, reducer string
	background, help                  bool
	ignored                           []string
}

// arity is how many values an option takes.
type arity int

const (
	noValue arity = iota
	oneValue
	// manyValues go up to the next option, so that the shell may expand a glob.
	manyValues
)

type streamingOption struct {
	arity arity
	take  func(value string) error
}

func (o *streamingOptions) table() map[string]streamingOption {
	do := func(arity arity, act func(string)) streamingOption {
		return streamingOption{arity, func(value string) error { act(value); return nil }}
	}
	add := func(arity arity, list *[]string) streamingOption {
		return do(arity, func(value string) { *list = append(*list, value) })
	}
	addAll := func(arity arity, list *[]string) streamingOption {
		return do(arity, func(value string) { *list = append(*list, conf.SplitCommas(value)...) })
	}
	once := func(target *string) streamingOption {
		return streamingOption{oneValue, func(value string) error {
			if *target != "" {
				return errors.New("is given twice")
			}
			*target = value
			return nil
		}}
	}
	imply := func(key string) streamingOption {
		return do(oneValue, func(value string) { o.implied = append(o.implied, key+"="+value) })
	}
	ignore := func(arity arity, name string) streamingOption {
		return do(arity, func(string) { o.ignored = append(o.ignored, name) })
	}
	help := do(noValue, func(string) { o.help = true })
	return map[string]streamingOption{
		"input": add(manyValues, &o.inputs), "output": once(&o.output),
		"mapper": once(&o.mapper), "combiner": once(&o.combiner), "reducer": once(&o.reducer),
		"file": add(manyValues, &o.shipped), "files": addAll(oneValue, &o.files), "cacheFile": addAll(manyValues, &o.files),
		"archives": addAll(oneValue, &o.archives), "cacheArchive": addAll(manyValues, &o.archives),
		"cmdenv": add(oneValue, &o.environment), "D": add(oneValue, &o.defined), "jobconf": add(oneValue, &o.defined),
		"conf": add(oneValue, &o.confFiles), "additionalconfspec": add(oneValue, &o.confFiles),
		"numReduceTasks": imply("mapreduce.job.reduces"), "partitioner": imply("mapred.partitioner.class"),
		"inputformat": imply("mapred.input.format.class"), "outputformat": imply("mapred.output.format.class"),
		"inputreader": imply("stream.recordreader.class"), "fs": imply("fs.defaultFS"), "dfs": imply("fs.defaultFS"),
		"io": do(oneValue, func(value string) {
			for _, key := range []string{"map.input", "map.output", "reduce.input", "reduce.output"} {
				o.implied = append(o.implied, "stream."+key+"="+value)
			}
		}),
		"lazyOutput": do(noValue, func(string) { o.implied = append(o.implied, "clew.mapreduce.output.lazy=true") }),
		"background": do(noValue, func(string) { o.background = true }), "help": help, "info": help, "h": help,
		"libjars": ignore(oneValue, "-libjars"), "jt": ignore(oneValue, "-jt"), "verbose": ignore(noValue, "-verbose"), "debug": ignore(noValue, "-debug"),
		"mapdebug": ignore(oneValue, "-mapdebug"), "reducedebug": ignore(oneValue, "-reducedebug"),
	}
}

// parse takes options with one dash or two, and clew's own flags among them.
func (o *streamingOptions) parse(args []string, own *pflag.FlagSet) error {
	table := o.table()
	own.VisitAll(func(flag *pflag.Flag) {
		if flag.NoOptDefVal == "" {
			table[flag.Name] = streamingOption{oneValue, flag.Value.Set}
		} else if flag.Name != "help" {
			table[flag.Name] = streamingOption{noValue, func(string) error { return flag.Value.Set(flag.NoOptDefVal) }}
		}
	})
	for len(args) > 0 {
		word := args[0]
		name, value, attached := strings.Cut(strings.TrimLeft(word, "-"), "=")
		if len(word) > 2 && strings.HasPrefix(word, "-D") {
			name, value, attached = "D", word[2:], true
		}
		option, known := table[name]
		if !strings.HasPrefix(word, "-") {
			return fmt.Errorf("unexpected argument %.100q; put a command and its arguments in quotes", word)
		} else if !known || attached && option.arity == noValue {
			return fmt.Errorf("there is no option %.100q", word)
		}
		values := []string{value}
		if args = args[1:]; !attached && option.arity != noValue {
			count := slices.IndexFunc(append(slices.Clip(args), "-"), func(arg string) bool { return strings.HasPrefix(arg, "-") })
			if count == 0 {
				return fmt.Errorf("-%s needs a value", name)
			} else if option.arity == oneValue {
				count = 1
			}
			values, args = args[:count], args[count:]
		}
		for _, value := range values {
			if err := option.take(unquote(value)); err != nil {
				return fmt.Errorf("-%s %w", name, err)
			}
		}
	}
	if !o.help && (len(o.inputs) == 0 || o.output == "") {
		return errors.New("give -input and -output")
	}
	return nil
}

// unquote drops double quotes round a whole value, as Hadoop's parser does.
func unquote(value string) string {
	if len(value) > 1 && strings.Count(value, `"`) == 2 && value[0] == '"' && value[len(value)-1] == '"' {
		return value[1 : len(value)-1]
	}
	return value
}

func (o *streamingOptions) job() (mapreduce.Job, error) {
	fromFiles, err := streamingSettings(os.Getenv("HADOOP_CONF_DIR"), o.confFiles)
	j := mapreduce.Job{Inputs: o.inputs, Output: o.output, Mapper: o.inTask(o.mapper), Combiner: o.inTask(o.combiner), Reducer: o.inTask(o.reducer),
		Settings: slices.Concat(fromFiles, o.defined, o.implied), Environment: map[string]string{}, User: userName()}
	for _, pair := range o.environment {
		name, value, given := strings.Cut(pair, "=")
		if !given {
			return j, fmt.Errorf("-cmdenv %.40q has no value; write NAME=VALUE", name)
		}
		j.Environment[name] = value
	}
	return j, err
}

// inTask makes a command whose program was sent with -file name the task's copy.
func (o *streamingOptions) inTask(command string) string {
	program, _, _ := strings.Cut(command, " ")
	if info, err := os.Stat(program); err == nil {
		for _, path := range o.shipped {
			if sent, err := os.Stat(path); err == nil && os.SameFile(info, sent) {
				return filepath.Base(path) + command[len(program):]
			}
		}
	}
	return command
}

// streamingSettings reads the site's settings for jobs, and those of -conf, as KEY=VALUE.
func streamingSettings(siteDir string, files []string) (settings []string, err error) {
	set, forCluster := conf.NewSet(conf.Dir(".")), map[conf.Property]bool{}
	if siteDir != "" {
		err = set.Load(filepath.Join(siteDir, "core-site.xml"))
		for _, key := range set.Keys("") {
			property, _ := set.Lookup(key)
			forCluster[property] = !strings.HasPrefix(key, "fs.default") && !strings.HasPrefix(key, "fs.s3a.")
		}
		err = cmp.Or(err, set.Load(filepath.Join(siteDir, "mapred-site.xml")))
	}
	for _, file := range files {
		if !conf.Exists(conf.Dir("."), file) {
			return nil, fmt.Errorf("the file %.500q of -conf does not exist", file)
		}
		err = cmp.Or(err, set.Load(file))
	}
	for _, key := range set.Keys("") {
		if property, _ := set.Lookup(key); !forCluster[property] {
			expansion, fault := set.Expand(property, conf.Scope{Env: os.LookupEnv, System: map[string]string{"user.name": userName()}})
			settings, err = append(settings, key+"="+expansion.Value), cmp.Or(err, fault)
		}
	}
	return settings, err
}
