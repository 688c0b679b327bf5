package cli

import (
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cli/render"
)

func (l *logsCommand) printNodes(containers []*api.Container) error {
	var nodes []string
	for _, container := range containers {
		nodes = append(nodes, container.GetNodeId())
	}
	slices.Sort(nodes)
	if nodes = slices.Compact(nodes); *l.json {
		return render.JSONLine(l.OutOrStdout(), nodes)
	}
	return write(l.Command, render.LogNodes(nodes))
}

func (l *logsCommand) printContainers(containers []*api.Container) error {
	if *l.json {
		return render.JSONList(l.OutOrStdout(), containers)
	}
	return write(l.Command, l.layout.Containers(containers))
}

func (l *logsCommand) printFiles(container *api.Container, files []*api.LogFile) error {
	if !*l.json {
		return write(l.Command, l.layout.Files(container, files))
	}
	for _, file := range files {
		if err := render.JSONLine(l.OutOrStdout(), struct {
			ContainerID string `json:"containerId"`
			File        string `json:"file"`
			SizeBytes   int64  `json:"sizeBytes"`
			ModifiedMs  int64  `json:"modifiedMs"`
		}{container.GetId(), file.GetName(), file.GetSizeBytes(), file.GetModifiedMs()}); err != nil {
			return err
		}
	}
	return nil
}
