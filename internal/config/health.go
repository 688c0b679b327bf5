package config

import (
	"time"

	"github.com/clew/clew/internal/hadoop/conf"
)

// DefaultFullPercent is YARN's limit on how full a node's disk may be.
const DefaultFullPercent = 90

// maxHealthScripts is YARN's limit.
const maxHealthScripts = 4

// DiskCheck says when a node's disk is too full.
type DiskCheck struct {
	Disabled    bool          `json:"disabled,omitempty"`
	Interval    time.Duration `json:"intervalNs,omitempty"`
	FullPercent float64       `json:"fullPercent,omitempty"`
	LowPercent  float64       `json:"lowPercent,omitempty"`
	MinFreeMB   int64         `json:"minFreeMb,omitempty"`
	HighFreeMB  int64         `json:"highFreeMb,omitempty"`
}

// HealthScript is a program that tells whether a node is healthy.
type HealthScript struct {
	Path     string        `json:"path"`
	Args     []string      `json:"args,omitempty"`
	Interval time.Duration `json:"intervalNs,omitempty"`
	Timeout  time.Duration `json:"timeoutNs,omitempty"`
}

func (r *reader) readDiskCheck() DiskCheck {
	const prefix = nm + "disk-health-checker."
	low, high := r.get(prefix+"disk-utilization-watermark-low-per-disk-percentage"), r.get(prefix+"min-free-space-per-disk-watermark-high-mb")
	d := DiskCheck{
		Disabled: !r.get(prefix + "enable").boolean(true), Interval: r.get(prefix + "interval-ms").interval(),
		FullPercent: r.get(prefix+"max-disk-utilization-per-disk-percentage").number(0, 1, 100), LowPercent: low.number(0, 1, 100),
		MinFreeMB: r.get(prefix+"min-free-space-per-disk-mb").integer(0, 0, maxAmount), HighFreeMB: high.integer(0, 0, maxAmount),
	}
	if d.LowPercent > 0 && d.FullPercent == 0 {
		d.FullPercent = DefaultFullPercent
	}
	if d.LowPercent > d.FullPercent {
		low.warnf("this is above the limit of %s, which applies instead; write a lower number", formatNumber(d.FullPercent))
		d.LowPercent = d.FullPercent
	}
	if d.HighFreeMB > 0 && d.HighFreeMB < d.MinFreeMB {
		high.warnf("this is below the minimum of %d, which applies instead; write a higher number", d.MinFreeMB)
	}
	if !r.get(prefix + "disk-utilization-threshold.enabled").boolean(true) {
		d.FullPercent, d.LowPercent = 100, 100
	}
	if !r.get(prefix + "disk-free-space-threshold.enabled").boolean(true) {
		d.MinFreeMB, d.HighFreeMB = 0, 0
	}
	return d
}

func (r *reader) readHealthScripts() (scripts []HealthScript) {
	const prefix = nm + "health-checker."
	list := r.get(prefix + "scripts")
	names := conf.SplitList(list.trimmed("script"))
	if len(names) > maxHealthScripts {
		list.refuse("names %d scripts and the limit is %d; have one call the others", len(names), maxHealthScripts)
		return nil
	}
	for _, name := range names {
		own := prefix + name + "."
		arguments := r.get(own + "opts")
		delete(r.cluster.Settings, arguments.Key) // They may hold a password, and the log would keep it.
		script := HealthScript{
			Path: r.get(own + "path").absolutePath(), Args: conf.SplitCommas(arguments.text),
			Interval: r.get(own+"interval-ms", prefix+"interval-ms").interval(), Timeout: r.get(own+"timeout-ms", prefix+"timeout-ms").interval(),
		}
		if script.Path != "" {
			scripts = append(scripts, script)
		} else if name != "script" {
			list.warnf("the script %q is skipped; set %spath", conf.Shorten(name), conf.Shorten(own))
		}
	}
	return scripts
}
