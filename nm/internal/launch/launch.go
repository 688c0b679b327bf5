// Package launch turns what a master asked for into a program to execute.
//
// Plain arguments are executed directly, with literal values. Shell fragments go
// through a launch script with YARN's expansions and its two rounds of quoting,
// which Java frameworks depend on exactly.
package launch

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/clew/clew/internal/program"
)

// Files that Prepare may put in the working folder.
const (
	ScriptName = "launch_container.sh"
	TokensName = "container_tokens"
	tempName   = "tmp"
)

// defaultPath serves a container that gets no PATH from its node or its spec.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// Spec is a container's command, with one of Arguments and Shell.
type Spec struct {
	Arguments   []string
	Shell       []string
	Environment map[string]string
	Credentials []byte
}

// Site is where a container runs. Both folders exist.
type Site struct {
	WorkDir, LogDir string
	Defaults        map[string]string // Variables that the spec may override.
	Fixed           map[string]string // Variables that it may not.
	Appended        map[string]string // Shell code that a script adds to the spec's values, as to a PATH.
}

// Program is ready for execve.
type Program struct {
	Path      string
	Args, Env []string
}

// Validate refuses a spec that no node could run. Its errors hold no values, which are secret.
func (s Spec) Validate() error {
	if (len(s.Arguments) == 0) == (len(s.Shell) == 0) {
		return errors.New("a launch needs either arguments or shell fragments, and not both")
	}
	if slices.ContainsFunc(slices.Concat(s.Arguments, s.Shell), hasNUL) {
		return errors.New("the command holds a NUL character, which no program can be given")
	}
	for name, value := range s.Environment {
		switch {
		case name == "" || strings.ContainsAny(name, "=\x00"), len(s.Shell) > 0 && !shellName.MatchString(name):
			return fmt.Errorf("%.100q cannot name an environment variable: use letters, digits and underscores", name)
		case hasNUL(value):
			return fmt.Errorf("the value of %.100s holds a NUL character, which no program can be given", name)
		}
	}
	return nil
}

func hasNUL(s string) bool { return strings.IndexByte(s, 0) >= 0 }

// Prepare writes what the spec needs into the working folder, whose localized
// files must be in place, and returns the program.
func Prepare(spec Spec, site Site) (Program, error) {
	fixed := map[string]string{"PWD": site.WorkDir}
	maps.Copy(fixed, site.Fixed)
	if len(spec.Shell) > 0 || len(spec.Credentials) > 0 {
		path, err := WriteFile(site.WorkDir, TokensName, spec.Credentials)
		if err != nil {
			return Program{}, err
		}
		fixed["HADOOP_TOKEN_FILE_LOCATION"] = path
	}
	env := map[string]string{"PATH": defaultPath}
	maps.Copy(env, site.Defaults)

	if len(spec.Shell) == 0 {
		maps.Copy(env, spec.Environment)
		maps.Copy(env, fixed)
		path, err := program.Find(spec.Arguments[0], env["PATH"], site.WorkDir)
		return Program{Path: path, Args: spec.Arguments, Env: list(env)}, err
	}

	// The node's own values travel in the environment, where they need no quoting.
	maps.Copy(env, fixed)
	if err := os.MkdirAll(filepath.Join(site.WorkDir, tempName), 0o700); err != nil {
		return Program{}, err
	}
	path, err := WriteFile(site.WorkDir, ScriptName, script(spec, site, env, fixed))
	return Program{Path: bash, Args: []string{bash, path}, Env: list(env)}, err
}

// WriteFile creates a private file. It never writes through a localized link of the same name.
func WriteFile(dir, name string, data []byte) (string, error) {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, os.ErrExist) {
		return "", fmt.Errorf("the node needs the name %s for itself: give that file another", name)
	} else if err != nil {
		return "", err
	}
	_, err = f.Write(data)
	return f.Name(), errors.Join(err, f.Close())
}

func list(env map[string]string) []string {
	variables := make([]string, 0, len(env))
	for name, value := range env {
		variables = append(variables, name+"="+value)
	}
	slices.Sort(variables)
	return variables
}

// Explain says why the kernel refused to execute p, which exists.
func (p Program) Explain(errno syscall.Errno) string {
	return program.Explain(p.Args[0], p.Path, errno)
}
