package task

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/clew/clew/am/mapreduce/internal/job"
)

// environment returns a program's variables. Of two with one name, the later counts.
func (t *task) environment() ([]string, error) {
	scratch, err := filepath.Abs("tmp")
	if err == nil {
		err = os.MkdirAll(scratch, 0o700)
	}
	var inherited, given []string
	for _, variable := range os.Environ() {
		if own, ok := strings.CutPrefix(variable, job.ProgramPrefix); ok {
			given = append(given, own)
		} else if !strings.HasPrefix(variable, job.Prefix) {
			inherited = append(inherited, variable)
		}
	}
	for _, variable := range t.phase.Environment {
		inherited = append(inherited, os.ExpandEnv(variable))
	}
	return slices.Concat(inherited, []string{"TMPDIR=" + scratch}, job.Variables(t.settings()), given), err
}

// settings adds to the job's those that Hadoop sets for each task.
func (t *task) settings() map[string]string {
	jobID := strings.TrimPrefix(t.container.Attempt.App.String(), "application_")
	taskID := fmt.Sprintf("%s_%c_%06d", jobID, t.Task.Kind[0], t.Task.Index)
	settings := map[string]string{}
	maps.Copy(settings, t.spec.Settings)
	maps.Copy(settings, map[string]string{
		"mapreduce.job.id": "job_" + jobID, "mapreduce.task.id": "task_" + taskID,
		"mapreduce.task.attempt.id": fmt.Sprintf("attempt_%s_%d", taskID, t.Try),
		"mapreduce.task.partition":  strconv.Itoa(t.Task.Index), "mapreduce.task.ismap": strconv.FormatBool(t.Task.Kind == job.Map),
		"mapreduce.job.maps": strconv.Itoa(t.spec.Map.Tasks), job.ReducersKey: strconv.Itoa(t.spec.Reduce.Tasks),
		"mapreduce.job.user.name": os.Getenv("USER"), "mapreduce.job.local.dir": os.Getenv("LOCAL_DIRS"),
		"mapreduce.task.timeout":    strconv.FormatInt(t.spec.Timeout.Milliseconds(), 10),
		"mapreduce.task.output.dir": t.output.FolderOf(t.container.String()).URL(),

		"mapreduce.output.fileoutputformat.outputdir":     t.spec.Output.URL(),
		"mapreduce." + string(t.Task.Kind) + ".memory.mb": strconv.FormatInt(t.phase.Resource.GetMemoryMb(), 10),
	})
	if t.Task.Kind == job.Map {
		settings["mapreduce.map.input.file"] = t.Split.File.URL()
		settings["mapreduce.map.input.start"] = strconv.FormatInt(t.Split.Offset, 10)
		settings["mapreduce.map.input.length"] = strconv.FormatInt(t.Split.Length, 10)
	}
	return settings
}
