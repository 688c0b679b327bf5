package config

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	executorPrefix = nm + "linux-container-executor."
	executorFile   = "container-executor.cfg"
	gpuResource    = "yarn.io/gpu"
)

// Limits say how a node keeps containers to their sizes.
type Limits struct {
	// Cgroups is "off", "required", or empty for wherever the node may use them.
	Cgroups        string        `json:"cgroups,omitempty"`
	IgnoreMemory   bool          `json:"ignoreMemory,omitempty"`
	CPUPercent     int           `json:"cpuPercent,omitempty"`
	StrictCPU      bool          `json:"strictCpu,omitempty"`
	SampleInterval time.Duration `json:"sampleIntervalNs,omitempty"`
}

// Users say whom a node that is root runs containers as.
type Users struct {
	// RunAs is one account for all, in place of each submitter's.
	RunAs   string   `json:"runAs,omitempty"`
	MinUID  uint32   `json:"minUid,omitempty"`
	Allowed []string `json:"allowed,omitempty"`
	Banned  []string `json:"banned,omitempty"`
}

// GPUs say how a node finds its GPUs.
type GPUs struct {
	// Required makes a failed discovery an error.
	Required bool `json:"required,omitempty"`
	// Indices take the place of a discovery.
	Indices []int `json:"indices,omitempty"`
	// Program is nvidia-smi, or its folder.
	Program string `json:"program,omitempty"`
}

func (s setting) interval() time.Duration { return time.Duration(s.millis(0, 1)) * time.Millisecond }

// absolutePath is for a program, which must not depend on where the node was started.
func (s setting) absolutePath() string {
	path := s.trimmed("")
	if path != "" && !filepath.IsAbs(path) {
		s.refuse("is not an absolute path; write one that starts with /")
	}
	return path
}

func (r *reader) readLimits() Limits {
	limits := Limits{
		IgnoreMemory:   !r.get(nm + "pmem-check-enabled").boolean(true),
		CPUPercent:     int(r.get(nm+"resource.percentage-physical-cpu-limit").integer(0, 1, 100)),
		StrictCPU:      r.get(executorPrefix + "cgroups.strict-resource-usage").boolean(false),
		SampleInterval: r.get(nm+"container-monitor.interval-ms", nm+"resource-monitor.interval-ms").interval(),
	}
	use := r.get("clew.container.cgroups")
	switch word := strings.ToLower(use.trimmed("auto")); word {
	case "auto":
	case "off", "required":
		limits.Cgroups = word
	default:
		use.refuse("is not a choice; write auto, off or required")
	}
	return limits
}

func (r *reader) readUsers() Users {
	var users Users
	local := r.get(executorPrefix + "nonsecure-mode.local-user")
	if r.get(executorPrefix + "nonsecure-mode.limit-users").boolean(local.found) {
		users.RunAs = local.trimmed("nobody")
	}
	if !conf.Exists(r.files, executorFile) {
		return users
	}
	data, err := conf.ReadFile(r.files, executorFile)
	if err != nil { // It is often root's alone, and only a node that is root needs it.
		r.warn(conf.Position{File: executorFile}.Problemf("", "cannot be read, and is skipped; a node that is root takes its rules for users from it"))
	}
	at := conf.Position{File: executorFile}
	for line := range strings.Lines(string(conf.DecodeText(data))) {
		at.Line++
		line, _, _ = strings.Cut(line, "#")
		key, value, _ := strings.Cut(line, "=")
		switch key, value = strings.TrimSpace(key), strings.TrimSpace(value); {
		case value == "":
		case key == "banned.users":
			users.Banned = conf.SplitList(value)
		case key == "allowed.system.users":
			users.Allowed = conf.SplitList(value)
		case key == "min.user.id":
			id, err := strconv.ParseUint(value, 10, 32)
			if users.MinUID = uint32(id); err != nil {
				r.report(at.Problemf(key, "%q is not a user's id; write a number such as 1000", conf.Shorten(value)))
			}
		default:
			r.ignored = append(r.ignored, at.Problemf(key, "of this file, clew reads only min.user.id, banned.users and allowed.system.users"))
		}
	}
	return users
}

func (r *reader) readGPUs() GPUs {
	gpus := GPUs{Program: r.get(nm + "resource-plugins.gpu.path-to-discovery-executables").absolutePath()}
	plugins := r.get(nm + "resource-plugins")
	for _, name := range conf.SplitList(plugins.text) {
		if name == gpuResource {
			gpus.Required = true
		} else {
			plugins.warnf("clew has no plugin %q; offer its devices with %sresource-type.NAME", conf.Shorten(name), nm)
		}
	}
	devices := r.get(nm + "resource-plugins.gpu.allowed-gpu-devices")
	if strings.EqualFold(devices.trimmed("auto"), "auto") {
		return gpus
	}
	for _, device := range conf.SplitList(devices.text) {
		text, _, _ := strings.Cut(device, ":") // The minor number follows.
		index, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
		if err != nil || slices.Contains(gpus.Indices, int(index)) {
			devices.refuse("is not a list of different GPUs; write auto, or INDEX:MINOR for each, as in 0:0,1:1")
			break
		}
		gpus.Indices = append(gpus.Indices, int(index))
	}
	return gpus
}
