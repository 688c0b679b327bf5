package mapreduce

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/am/mapreduce/internal/storage"
	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/hadoop/shuffle"
	"github.com/clew/clew/internal/s3"
	"github.com/clew/clew/internal/text"
)

const (
	// maxVariableBytes keeps a variable under Linux's limit of 128 KiB for one.
	maxVariableBytes = 127 << 10
	// maxInputListBytes is how much of the list of inputs a program is told.
	maxInputListBytes = 16 << 10
)

// Job is a job in Hadoop Streaming's terms.
type Job struct {
	// Inputs are paths or URLs, with globs. Each may be a list with commas.
	Inputs []string
	Output string
	// Mapper, Combiner and Reducer are commands, which no shell reads. Empty ones pass records on unchanged.
	Mapper, Combiner, Reducer string
	// Settings are KEY=VALUE, as for -D. A later one wins.
	Settings []string
	// Environment is added to the commands'. The log keeps the values sealed.
	Environment map[string]string
	// User is who looks for the input in HDFS, and names the home folder there.
	User string
}

// Plan is a job whose input has been found and split, and whose output is free.
type Plan struct {
	// Submission describes the application. The caller may change it.
	Submission *api.Submission
	// Ignored lists the settings that look like Hadoop's and have no effect.
	Ignored []string

	spec      *job.Spec
	splits    []storage.Split
	systems   *storage.Systems
	variables map[string]string
}

// Plan reads the working folder and the variables for S3 and HDFS from this process.
func (j Job) Plan(ctx context.Context) (*Plan, error) {
	settings := job.NewSettings()
	for _, pair := range j.Settings {
		key, value, found := strings.Cut(pair, "=")
		if !found || key == "" {
			return nil, fmt.Errorf("the setting %.100q is not KEY=VALUE", pair)
		}
		settings.Set(strings.TrimSpace(key), value)
	}
	p := &Plan{Submission: settings.Submission(), spec: settings.Spec(j.Mapper, j.Combiner, j.Reducer),
		variables: map[string]string{job.ShuffleKeyVariable: shuffle.NewKey().String()}}
	p.Submission.Type = ApplicationType
	splitting, subfolders := settings.Splitting(p.spec), settings.Subfolders()
	access, accessErr := s3.Load(settings.S3Variables(os.Getenv))
	base, err := j.base(settings.Text("fs.defaultFS", ""))
	if err := errors.Join(settings.Err(), err, p.addEnvironment(j.Environment)); err != nil {
		return nil, err
	}
	p.Ignored, p.spec.Settings = settings.Ignored(), settings.Passed()
	p.spec.Settings["mapreduce.job.name"] = p.Submission.GetName()

	keys := access.Variables()
	p.systems = &storage.Systems{Variable: func(name string) string {
		if strings.HasPrefix(name, "AWS_") {
			return keys[name]
		} else if name == "USER" && j.User != "" {
			return j.User
		}
		return os.Getenv(name)
	}}
	files, err := p.locate(ctx, j, base, subfolders)
	if p.systems.UsesS3() {
		if accessErr != nil {
			return nil, accessErr
		}
		for name, value := range keys {
			p.variables[job.StoragePrefix+name] = value
		}
	}
	if err == nil {
		p.splits, err = p.systems.Split(ctx, files, splitting)
	}
	if p.spec.Map.Tasks = len(p.splits); err != nil {
		return nil, err
	}
	return p, nil
}

// base is what a path with no scheme is taken from.
func (j Job) base(defaultFS string) (storage.Location, error) {
	dir, err := os.Getwd()
	local := storage.Location{Scheme: "file", Path: dir}
	if defaultFS = strings.TrimSpace(defaultFS); defaultFS == "" || defaultFS == "local" || strings.HasPrefix(defaultFS, "file:") {
		return local, err
	}
	base, err := storage.Parse(defaultFS, local)
	if err != nil || base.Scheme == "file" {
		return base, fmt.Errorf("fs.defaultFS is %.200q; give file:///, hdfs://HOST:PORT or s3a://BUCKET", text.PublicURL(defaultFS))
	}
	base.Path = "/user/" + j.User
	return base, nil
}

func (p *Plan) addEnvironment(environment map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(environment)) {
		pair := name + environment[name]
		if name == "" || strings.Contains(name, "=") || !utf8.ValidString(pair) || strings.Contains(pair, "\x00") || len(pair) > maxVariableBytes {
			return fmt.Errorf("the variable %.100q needs a name, and at most %d bytes of UTF-8 with no NUL; send its value in a file", name, maxVariableBytes)
		}
		p.variables[job.ProgramPrefix+name] = environment[name]
	}
	return nil
}

// locate checks the output, and finds the files of input.
func (p *Plan) locate(ctx context.Context, j Job, base storage.Location, subfolders storage.Subfolders) (files []storage.File, err error) {
	if len(j.Inputs) == 0 || j.Output == "" {
		return nil, errors.New("a job needs an input and an output")
	}
	if p.spec.Output, err = storage.Parse(j.Output, base); err != nil {
		return nil, err
	}
	output, err := p.systems.Output(p.spec.Output, "")
	if err == nil {
		err = output.CheckFree(ctx)
	}
	var urls []string
	for _, list := range j.Inputs {
		for _, input := range storage.SplitList(list) {
			var pattern storage.Location
			if err == nil {
				pattern, err = storage.Parse(input, base.Literal())
			}
			if err == nil {
				files, err = p.systems.Find(ctx, files, pattern, subfolders)
			}
			urls = append(urls, pattern.URL())
		}
	}
	p.spec.Settings["mapreduce.input.fileinputformat.inputdir"] = text.Cut(strings.Join(urls, ","), maxInputListBytes)
	return files, err
}

// Maps returns the number of maps, and the size of each one's container.
func (p *Plan) Maps() (int, *api.Resource) { return p.spec.Map.Tasks, p.spec.Map.Resource }

// Reducers returns the number of reducers, and the size of each one's container.
func (p *Plan) Reducers() (int, *api.Resource) { return p.spec.Reduce.Tasks, p.spec.Reduce.Resource }

// Output returns the output's absolute path, or its URL.
func (p *Plan) Output() string { return p.spec.Output.String() }

// MasterLaunch uploads the list of splits, and returns what to submit. The files are put in each task's folder.
func (p *Plan) MasterLaunch(ctx context.Context, manager *client.Client, files []*api.File) (*api.LaunchSpec, error) {
	names := map[string]bool{job.SplitsFile: true}
	for _, file := range files {
		if names[file.GetName()] {
			return nil, fmt.Errorf("two files are named %.100q; rename one with #NAME", file.GetName())
		}
		names[file.GetName()] = true
	}
	p.spec.Files = files
	spec, err := json.Marshal(p.spec)
	if err != nil {
		return nil, err
	} else if len(spec) > maxVariableBytes {
		return nil, fmt.Errorf("the commands, the settings and the list of files take %d bytes, and the limit is %d; send the bulk in an archive", len(spec), maxVariableBytes)
	}
	splits, err := p.uploadSplits(ctx, manager)
	if err != nil {
		return nil, fmt.Errorf("sending the list of splits: %w", err)
	}
	environment := maps.Clone(p.variables)
	environment[job.SpecVariable] = string(spec)
	// The master names the tasks' files too, so that the manager keeps them for as long as the job runs.
	return &api.LaunchSpec{Builtin: true, Arguments: []string{job.MasterCommand}, Environment: environment, Files: append(slices.Clone(files), splits)}, nil
}

func (p *Plan) uploadSplits(ctx context.Context, manager *client.Client) (*api.File, error) {
	dir, err := os.MkdirTemp("", "clew-splits-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, job.SplitsFile)
	content, err := json.Marshal(p.splits)
	if err := errors.Join(err, os.WriteFile(path, content, 0o600)); err != nil {
		return nil, err
	}
	return manager.Upload(ctx, path)
}

// Clean removes what the job's application has staged, which its master does unless it is lost for
// good. Call it only once the application has finished.
func (p *Plan) Clean(ctx context.Context) error {
	output, err := p.systems.Output(p.spec.Output, p.Submission.GetApplicationId())
	if err != nil || p.Submission.GetApplicationId() == "" {
		return err
	}
	return output.Clean(ctx)
}
