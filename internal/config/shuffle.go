package config

import (
	"math"

	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	shuffleService     = "mapreduce_shuffle"
	defaultShufflePort = 13562
	mapReduceFile      = "mapred-site.xml"
)

// Shuffle says where Java's reducers fetch map output.
type Shuffle struct {
	// Port is 0 for the node's own.
	Port int  `json:"port,omitempty"`
	TLS  bool `json:"tls,omitempty"`
}

func (r *reader) readShuffle() (s Shuffle) {
	services, named := r.get(nm+"aux-services"), false
	for _, name := range conf.SplitCommas(services.text) {
		if name == shuffleService {
			named = true
		} else {
			services.warnf("clew runs no Java service, so a launch that needs %s is refused; only %s is built in", conf.Shorten(name), shuffleService)
		}
	}
	if !named {
		return s
	}
	if class := r.get(nm + "aux-services." + shuffleService + ".class"); className(class.trimmed("ShuffleHandler")) != "ShuffleHandler" {
		class.warnf("clew loads no class; its own service does what org.apache.hadoop.mapred.ShuffleHandler does")
	}
	// The rest of that file is for jobs, so it joins neither the cluster's settings nor the ignored ones.
	jobs := newReader(r.files, r.scope)
	for _, name := range append([]string{mapReduceFile}, siteFiles...) {
		jobs.report(jobs.set.Load(name))
	}
	s.Port = int(jobs.get("mapreduce.shuffle.port").perNode().integer(defaultShufflePort, 0, math.MaxUint16))
	s.TLS = jobs.get("mapreduce.shuffle.ssl.enabled").boolean(false)
	for _, problem := range jobs.errors {
		r.report(problem)
	}
	for _, problem := range jobs.warnings {
		r.warn(problem)
	}
	return s
}
