package job

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/clew/clew/am/mapreduce/internal/storage"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	defaultMasterMB = 256
	// defaultBlockBytes is what Hadoop assumes for a local folder and for S3.
	defaultBlockBytes = 32 << 20
	hostsKey          = "clew.mapreduce.input.hosts"
)

// Submission reads the settings of the application.
func (s *Settings) Submission() *api.Submission {
	const master = "yarn.app.mapreduce.am.resource."
	submission := &api.Submission{
		Name: s.word("mapreduce.job.name", "streamjob"), Queue: s.word("mapreduce.job.queuename", ""),
		Tags: conf.SplitCommas(s.Text("mapreduce.job.tags", "")), Label: s.word("mapreduce.job.node-label-expression", ""),
		MasterResource: &api.Resource{MemoryMb: s.number(master+"mb", defaultMasterMB, leastMB, mostMB), Vcores: s.number(master+"cpu-vcores", 1, 1, math.MaxInt32)},
		MaxAttempts:    int32(s.number("mapreduce.am.max-attempts", 0, 1, math.MaxInt32)), KeepContainers: true,
	}
	const key = "mapreduce.job.priority"
	word := strings.ToUpper(s.word(key, "DEFAULT"))
	if rank := slices.Index([]string{"DEFAULT", "VERY_LOW", "LOW", "NORMAL", "HIGH", "VERY_HIGH"}, word); rank < 0 {
		submission.Priority = new(int32(s.number(key, 0, math.MinInt32, math.MaxInt32)))
	} else if rank > 0 {
		submission.Priority = new(int32(rank))
	}
	return submission
}

// Subfolders reads what becomes of folders inside the input.
func (s *Settings) Subfolders() storage.Subfolders {
	skip := s.flag(inputFormat+"input.dir.nonrecursive.ignore.subdirs", false)
	if s.flag(inputFormat+"input.dir.recursive", false) {
		return storage.ReadSubfolders
	} else if skip {
		return storage.SkipSubfolders
	}
	return storage.RefuseSubfolders
}

// Splitting reads how the input is cut.
func (s *Settings) Splitting(spec *Spec) storage.Splitting {
	how := storage.Splitting{
		Maps:       max(1, s.number("mapreduce.job.maps", 2, 0, math.MaxInt32)),
		BlockBytes: s.size("fs.local.block.size", s.size("fs.s3a.block.size", defaultBlockBytes, 1), 1),
		MinBytes:   s.size(inputFormat+"split.minsize", 0, 0), MaxBytes: s.size(inputFormat+"split.maxsize", math.MaxInt64, 1),
		Hosts:  map[string][]string{},
		Lining: storage.Lining{Delimiter: spec.Delimiter, MaxLine: spec.Map.MaxLine()},
	}
	if s.inputClass() == "NLineInputFormat" {
		how.Lines = s.number("mapreduce.input.lineinputformat.linespermap", 1, 1, math.MaxInt32)
	}
	for _, pair := range conf.SplitCommas(s.Text(hostsKey, "")) {
		folder, host, _ := strings.Cut(pair, "=")
		if !path.IsAbs(folder) || host == "" || strings.ContainsAny(host, "/*") {
			s.refuse(hostsKey, "give /FOLDER=HOST, or several with commas between")
		}
		if folder = path.Clean(folder); !slices.Contains(how.Hosts[folder], host) {
			how.Hosts[folder] = append(how.Hosts[folder], host)
		}
	}
	return how
}

// S3Variables lays S3A's settings over the AWS_* variables.
func (s *Settings) S3Variables(otherwise func(string) string) func(string) string {
	given := map[string]string{
		"AWS_ACCESS_KEY_ID": s.word("fs.s3a.access.key", ""), "AWS_SECRET_ACCESS_KEY": s.word("fs.s3a.secret.key", ""),
		"AWS_SESSION_TOKEN": s.word("fs.s3a.session.token", ""), "AWS_REGION": s.word("fs.s3a.endpoint.region", ""),
	}
	if endpoint := s.word("fs.s3a.endpoint", ""); strings.Contains(endpoint, "://") {
		given["AWS_ENDPOINT_URL_S3"] = endpoint
	} else if endpoint != "" && s.flag("fs.s3a.connection.ssl.enabled", true) {
		given["AWS_ENDPOINT_URL_S3"] = "https://" + endpoint
	} else if endpoint != "" {
		given["AWS_ENDPOINT_URL_S3"] = "http://" + endpoint
	}
	return func(name string) string {
		if name == "AWS_SESSION_TOKEN" && given["AWS_ACCESS_KEY_ID"] != "" { // A token belongs to its keys.
			return given[name]
		}
		return cmp.Or(given[name], otherwise(name))
	}
}
