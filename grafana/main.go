// Command grafana writes clew's dashboards into the folder dashboards, as the JSON that Grafana provisions.
// The JSON is committed; `go generate ./grafana` refreshes it. The alert rules are in alerts.yml.
package main

//go:generate go run .

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

const folder = "dashboards"

func main() {
	files, err := render()
	if err != nil {
		log.Fatal(err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o644); err != nil {
			log.Fatalf("%v; run go generate ./grafana", err)
		}
	}
}

// render returns each dashboard's JSON by the name of its file.
func render() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, b := range []board{cost(), queues(), applications(), nodes(), health()} {
		built, err := b.build()
		if err != nil {
			return nil, fmt.Errorf("dashboard %s: %w", b.name, err)
		}
		content, err := json.MarshalIndent(built, "", "  ")
		if err != nil {
			return nil, fmt.Errorf("dashboard %s: %w", b.name, err)
		}
		files[b.name+".json"] = append(content, '\n')
	}
	return files, nil
}
