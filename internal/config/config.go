// Package config turns a directory of Hadoop's configuration files into clew's settings. The cluster's part is an
// api.Config, the same model for every policy, with defaults and inheritance resolved. Loading is all or nothing:
// it gives a whole configuration, or Problems that each name a file, a key and a remedy.
package config

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	capacityFile = "capacity-scheduler.xml"
	fairFile     = "fair-scheduler.xml"
)

// siteFiles are read in this order, and the later wins.
var siteFiles = []string{"core-site.xml", "yarn-site.xml", "resource-types.xml", "node-resources.xml"}

// Problem is an error, a warning or an ignored setting. Its Error method gives one printable line.
type Problem = conf.Problem

// Problems is the error of a configuration that cannot be used.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// Loaded is a valid configuration.
type Loaded struct {
	Cluster *api.Config
	Manager Manager
	Node    Node
	Files   Files
	Web     Web
	Hadoop  Hadoop
	// Warnings are about settings that probably do not do what was meant.
	Warnings []Problem
	// Ignored are the settings that have no effect in clew.
	Ignored []Problem
}

// Default is the configuration when there are no files: one FIFO queue, and no limit that surprises.
func Default() *Loaded {
	loaded, err := LoadFS(embed.FS{}) // It holds no file.
	if err != nil {
		panic(fmt.Sprintf("the built-in configuration is invalid: %v", err))
	}
	return loaded
}

// Load reads a configuration directory. An empty name gives Default. If the files are at fault, the error wraps Problems.
func Load(dir string) (*Loaded, error) {
	if dir == "" {
		return Default(), nil
	}
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() {
		err = errors.New(dir + " is not a directory")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w; name the directory that holds yarn-site.xml", err)
	}
	loaded, err := LoadFS(conf.Dir(dir))
	if err != nil {
		return nil, fmt.Errorf("the configuration in %s is not valid:\n%w", dir, err)
	}
	loaded.Node.ConfDir, loaded.Warnings = dir, append(loaded.Warnings, checkFileNames(dir)...)
	return loaded, nil
}

// checkFileNames warns of files that were skipped as missing although the operator meant them to be read.
func checkFileNames(dir string) []Problem {
	entries, _ := os.ReadDir(dir) // A directory may let its files be read and not listed.
	var warnings []Problem
	anyFile := false
	for _, name := range append([]string{capacityFile, fairFile}, siteFiles...) {
		if conf.Exists(conf.Dir(dir), name) {
			anyFile = true
			continue
		}
		for _, entry := range entries {
			if at := (conf.Position{File: entry.Name()}); at.File == name {
				warnings = append(warnings, at.Problemf("", "is a link to nothing, and is skipped; restore its target"))
			} else if strings.TrimSuffix(strings.ToLower(at.File), ".txt") == name {
				warnings = append(warnings, at.Problemf("", "is not read; rename it to %s", name))
			}
		}
	}
	if !anyFile && len(warnings) == 0 {
		warnings = append(warnings, conf.Position{File: dir}.Problemf("",
			"holds no yarn-site.xml or other file that clew reads, so the built-in settings apply; check the directory's name"))
	}
	return warnings
}

// LoadFS is Load for the files at the root of a file system. An error is Problems.
func LoadFS(files fs.FS) (*Loaded, error) {
	r := newReader(files, processScope())
	for _, name := range siteFiles {
		r.report(r.set.Load(name))
	}
	if r.failed() {
		return nil, r.errors
	}
	kind := r.chooseScheduler()
	if kind == capacityScheduler {
		r.report(r.set.Load(capacityFile))
	}
	if r.failed() {
		return nil, r.errors
	}
	r.readCluster(kind)
	r.nodeListSettings() // For LoadNodeLists. They are checked here, and do not count as ignored.
	loaded := &Loaded{Cluster: r.cluster, Manager: r.readManager(), Node: r.readNode(), Files: r.readFiles(), Hadoop: r.readHadoop()}
	loaded.Web = r.readWeb()
	loaded.Node.Anonymous = loaded.Web.Anonymous
	if r.failed() {
		return nil, r.errors
	}
	loaded.Warnings, loaded.Ignored = r.allWarnings(), r.allIgnored(kind)
	return loaded, nil
}

// processScope gives the variables that a JVM and Hadoop's default files would.
func processScope() conf.Scope {
	scope := conf.Scope{
		Env:    os.LookupEnv,
		System: map[string]string{"java.io.tmpdir": os.TempDir()},
		Defaults: map[string]string{
			// Hadoop's default is every interface. clew leaves loopback only when it is told to.
			rm + "hostname": loopback,
			nm + "hostname": loopback,
		},
	}
	if u, err := user.Current(); err == nil {
		scope.System["user.name"], scope.System["user.home"] = u.Username, u.HomeDir
	}
	return scope
}
