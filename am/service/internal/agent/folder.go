package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/clew/clew/api"
)

const folderName = ".clew-endpoints"

// folder has a file COMPONENT.PORT for each port of the service, with a line for each ready instance.
type folder struct {
	path    string
	written map[string]string
}

func makeFolder() (*folder, error) {
	path, err := filepath.Abs(folderName)
	if err == nil {
		err = os.Mkdir(path, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("has no folder for its endpoints: %w", err)
	}
	return &folder{path: path, written: map[string]string{}}, nil
}

// byFile groups addresses under COMPONENT.PORT.
func byFile(endpoints []*api.ServiceEndpoint) map[string][]string {
	addresses := map[string][]string{}
	for _, endpoint := range endpoints {
		name := endpoint.GetComponent() + "." + endpoint.GetPort()
		addresses[name] = append(addresses[name], endpoint.GetAddress())
	}
	return addresses
}

// write replaces each file that has changed in one step, so that a reader never sees half of one.
func (f *folder) write(endpoints []*api.ServiceEndpoint) (failures error) {
	contents := map[string]string{}
	for name := range f.written {
		contents[name] = ""
	}
	for name, addresses := range byFile(endpoints) {
		contents[filepath.Base(name)] = strings.Join(addresses, "\n") + "\n"
	}
	for name, content := range contents {
		if f.written[name] == content {
			continue
		}
		draft := filepath.Join(f.path, ".draft")
		err := os.WriteFile(draft, []byte(content), 0o600)
		if err == nil {
			err = os.Rename(draft, filepath.Join(f.path, name))
		}
		if failures = errors.Join(failures, err); err == nil {
			f.written[name] = content
		}
	}
	return failures
}
