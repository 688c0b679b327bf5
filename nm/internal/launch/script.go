package launch

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	bash = "/bin/bash"
	// addOpens is what Hadoop's libraries need on Java 17 and later.
	addOpens = "--add-opens=java.base/java.lang=ALL-UNNAMED " +
		"--add-exports=java.base/sun.net.dns=ALL-UNNAMED --add-exports=java.base/sun.net.util=ALL-UNNAMED"
)

var (
	shellName   = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	reference   = regexp.MustCompile(`\$\{?#?([A-Za-z_]\w*)`)
	javaVersion = regexp.MustCompile(`(?m)^JAVA_VERSION="(\d+)`)
)

// script escapes nothing, on purpose: the spec is shell code, and its author has
// quoted it for this round of expansion and for that of bash -c.
func script(spec Spec, site Site, env, fixed map[string]string) []byte {
	expand := strings.NewReplacer(
		"<LOG_DIR>", site.LogDir, "<CPS>", ":", "{{", "$", "}}", "",
		"<ADD_OPENS>", javaOptions(spec.Environment["JAVA_HOME"], env),
	).Replace
	values := map[string]string{}
	for name, value := range spec.Environment {
		if _, taken := fixed[name]; !taken && name != "JVM_PID" {
			values[name] = expand(value)
		}
	}
	var out bytes.Buffer
	out.WriteString("#!" + bash + "\nset -o pipefail -e\nexport JVM_PID=\"$$\"\n")
	for _, name := range dependencyOrder(values) {
		fmt.Fprintf(&out, "export %s=\"%s\"\n", name, values[name])
	}
	for _, name := range slices.Sorted(maps.Keys(site.Appended)) {
		value := expand(site.Appended[name])
		if _, set := values[name]; set && !slices.Contains(mentioned(value), name) {
			value = "$" + name + ":" + value
		}
		if _, taken := fixed[name]; !taken {
			fmt.Fprintf(&out, "export %s=\"%s\"\n", name, value)
		}
	}
	fmt.Fprintf(&out, "exec %s -c \"%s\"\n", bash, expand(strings.Join(spec.Shell, " ")))
	return out.Bytes()
}

// dependencyOrder puts each variable after those that it mentions, as far as cycles allow.
func dependencyOrder(values map[string]string) (order []string) {
	seen := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		value, defined := values[name]
		if !defined || seen[name] {
			return
		}
		seen[name] = true
		for _, other := range mentioned(value) {
			visit(other)
		}
		order = append(order, name)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		visit(name)
	}
	return order
}

func mentioned(value string) (names []string) {
	for _, match := range reference.FindAllStringSubmatch(value, -1) {
		names = append(names, match[1])
	}
	return names
}

// javaOptions reads the version of the container's Java from its release file.
// Without one it assumes a current Java.
func javaOptions(specHome string, env map[string]string) string {
	for _, home := range []string{specHome, env["JAVA_HOME"]} {
		path := filepath.Join(home, "release")
		if info, err := os.Stat(path); !filepath.IsAbs(home) || err != nil || !info.Mode().IsRegular() || info.Size() > 64<<10 {
			continue
		}
		release, _ := os.ReadFile(path)
		if match := javaVersion.FindSubmatch(release); match != nil {
			if major, _ := strconv.Atoi(string(match[1])); major < 17 {
				return ""
			}
			break
		}
	}
	return addOpens
}
