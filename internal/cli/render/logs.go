package render

import (
	"fmt"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const logFileColumns = "%30s\t%30v\t%30s\t%30s\n"

// LogLayout is how `logs` frames an application's files.
type LogLayout struct {
	// Yarn has each file's time, and calls the logs of an application that has Finished aggregated.
	Yarn, Finished bool
}

// NodeFolder is a node's id as YARN spells it for aggregated logs.
func NodeFolder(nodeID string) string { return strings.NewReplacer(":", "_", "/", "_").Replace(nodeID) }

func (l LogLayout) title(container *api.Container) (title, kind string) {
	node, kind := container.GetNodeId(), "LOCAL"
	if l.Yarn && l.Finished {
		node, kind = NodeFolder(node), "AGGREGATED"
	}
	return fmt.Sprintf("Container: %s on %s", container.GetId(), text.Line(node)), kind
}

// Head comes before one file of a container. A negative size is not known.
func (l LogLayout) Head(container *api.Container, file *api.LogFile, size int64) string {
	title, kind := l.title(container)
	head := fmt.Sprintf("%s\nLogAggregationType: %s\n%s\nLogType:%s\n", title, kind, strings.Repeat("=", len(title)), text.Line(file.GetName()))
	if l.Yarn {
		head += "LogLastModifiedTime:" + fileTime(file.GetModifiedMs()) + "\n"
	}
	if size >= 0 {
		head += fmt.Sprintf("LogLength:%d\n", size)
	}
	return head + "LogContents:\n"
}

// Tail comes after the file.
func (LogLayout) Tail(container *api.Container, file string) string {
	end := "End of LogType:" + text.Line(file)
	stars := strings.Repeat("*", len(end)+50)
	if container.GetEndedMs() == 0 {
		return end + ".This log file belongs to a running container (" + container.GetId() + ") and so may not be complete.\n" + stars + "\n\n\n"
	}
	return "\n" + end + "\n" + stars + "\n\n"
}

// Containers is the output of -show_application_log_info.
func (l LogLayout) Containers(containers []*api.Container) string {
	var out strings.Builder
	fmt.Fprintf(&out, "Application State: %s.\n", map[bool]string{true: "Completed", false: "Running"}[l.Finished])
	for _, container := range containers {
		title, _ := l.title(container)
		out.WriteString(title + "\n")
	}
	return out.String()
}

// Files is one container's part of -show_container_log_info.
func (l LogLayout) Files(container *api.Container, files []*api.LogFile) string {
	title, kind := l.title(container)
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n%s\n"+logFileColumns+"%s\n", title, strings.Repeat("=", len(title)),
		"LogFile", "LogLength", "LastModificationTime", "LogAggregationType", strings.Repeat("=", 2*len(title)))
	for _, file := range files {
		fmt.Fprintf(&out, logFileColumns, text.Line(file.GetName()), file.GetSizeBytes(), fileTime(file.GetModifiedMs()), kind)
	}
	return out.String()
}

// LogNodes is the output of -list_nodes.
func LogNodes(ids []string) string {
	var out strings.Builder
	for _, id := range ids {
		out.WriteString(text.Line(NodeFolder(id)) + "\n")
	}
	return out.String() + "\n"
}
