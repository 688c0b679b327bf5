package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

// TopTitleLine is the index of the columns' titles among a screen's lines.
const TopTitleLine = 7

const topColumns = "%31s %-10s %10s %10s %5v %7v %7v %7v %7v %7s %7s %10v %10v %6s %10s %s"

// Top is one screen of `top`.
type Top struct {
	Cluster *api.GetClusterResponse
	// Queues are those that were asked for. None means the whole cluster.
	Queues       []*api.QueueReport
	Applications []*api.ApplicationReport
}

var topOrders = []struct {
	title string
	value func(*api.ApplicationReport) int64
}{
	{"#CONT", func(r *api.ApplicationReport) int64 { return int64(r.GetContainers()) }},
	{"VCORES", func(r *api.ApplicationReport) int64 { return r.GetAllocated().GetVcores() }},
	{"MEM", func(r *api.ApplicationReport) int64 { return r.GetAllocated().GetMemoryMb() }},
	{"VCORESECS", func(r *api.ApplicationReport) int64 { return r.GetUsage().GetVcoreMs() }},
	{"MEMSECS", func(r *api.ApplicationReport) int64 { return r.GetUsage().GetMbMs() }},
	{"%PROGR", func(r *api.ApplicationReport) int64 { return int64(1e6 * r.GetProgress()) }},
	{"TIME", func(r *api.ApplicationReport) int64 { return -r.GetApplication().GetSubmittedMs() }},
	{"PRIOR", func(r *api.ApplicationReport) int64 { return int64(r.GetApplication().GetPriority()) }},
}

// TopOrder is how the applications are sorted: at first, the most containers first.
type TopOrder struct {
	column   int
	reversed bool
}

// After returns the order once a key has been pressed.
func (o TopOrder) After(key byte) TopOrder {
	switch key {
	case 's':
		o.column = (o.column + 1) % len(topOrders)
	case 'r':
		o.reversed = !o.reversed
	}
	return o
}

func (o TopOrder) String() string {
	if o.reversed {
		return topOrders[o.column].title + ", least first"
	}
	return topOrders[o.column].title
}

// Lines returns the screen. 0 rows or columns is no limit.
func (t *Top) Lines(order TopOrder, rows, columns int) []string {
	value := topOrders[order.column].value
	apps := slices.SortedStableFunc(slices.Values(t.Applications), func(a, b *api.ApplicationReport) int { return cmp.Compare(value(b), value(a)) })
	if order.reversed {
		slices.Reverse(apps)
	}
	lines := append(t.head(), "", fmt.Sprintf(topColumns, "APPLICATIONID", "USER", "TYPE", "QUEUE", "PRIOR", "#CONT", "#RCONT",
		"VCORES", "RVCORES", "MEM", "RMEM", "VCORESECS", "MEMSECS", "%PROGR", "TIME", "NAME"))
	for _, report := range apps {
		lines = append(lines, topRow(report))
	}
	if rows > 0 {
		lines = lines[:min(rows, len(lines))]
	}
	for i := range lines {
		if lines[i] = text.Line(lines[i]); columns > 0 {
			lines[i] = Fit(lines[i], columns)
		}
	}
	return lines
}

func topRow(report *api.ApplicationReport) string {
	app, usage := report.GetApplication(), report.GetUsage()
	gigabytes := func(amount *api.Resource) string { return fmt.Sprint(amount.GetMemoryMb()/1024, "G") }
	days, hours, minutes := splitMinutes(report.GetNowMs() - app.GetSubmittedMs())
	return fmt.Sprintf(topColumns, app.GetId(), app.GetUser(), strings.ToLower(app.GetSubmission().GetType()), app.GetQueue(), app.GetPriority(),
		report.GetContainers(), report.GetReservedContainers(), report.GetAllocated().GetVcores(), report.GetReserved().GetVcores(),
		gigabytes(report.GetAllocated()), gigabytes(report.GetReserved()), usage.GetYarnVcoreSeconds(), usage.GetYarnMbSeconds()/1024,
		fmt.Sprintf("%.2f", 100*report.GetProgress()), fmt.Sprintf("%02d:%02d:%02d", days, hours, minutes), app.GetSubmission().GetName())
}

func splitMinutes(ms int64) (days, hours, minutes int64) {
	minutes = max(0, ms) / 60_000
	return minutes / (24 * 60), minutes / 60 % 24, minutes % 60
}

// shown returns the queues whose figures add up to the head's: none lies below another.
func (t *Top) shown() (queues []*api.QueueReport) {
	if len(t.Queues) == 0 {
		return []*api.QueueReport{{Path: "root", Load: t.Cluster.GetLoad(), Applications: t.Cluster.GetApplications(), Maximum: t.Cluster.GetCapacity()}}
	}
	for _, queue := range slices.SortedFunc(slices.Values(t.Queues), func(a, b *api.QueueReport) int { return cmp.Compare(a.GetPath(), b.GetPath()) }) {
		if !slices.ContainsFunc(queues, func(above *api.QueueReport) bool { return strings.HasPrefix(queue.GetPath()+".", above.GetPath()+".") }) {
			queues = append(queues, queue)
		}
	}
	return queues
}

func (t *Top) head() []string {
	queues, users := t.shown(), map[string]bool{}
	for _, report := range t.Applications {
		if report.GetPendingContainers() > 0 { // As in YARN, a user is active while they ask for something.
			users[report.GetApplication().GetUser()] = true
		}
	}
	var paths []string
	for _, queue := range queues {
		paths = append(paths, queue.GetPath())
	}
	sum := func(of func(*api.QueueReport) int64) (total int64) {
		for _, queue := range queues {
			total += of(queue)
		}
		return total
	}
	apps := func(of func(*api.ApplicationCounts) int64) int64 {
		return sum(func(q *api.QueueReport) int64 { return of(q.GetApplications()) })
	}
	containers := func(of func(*api.Load) int32) int64 {
		return sum(func(q *api.QueueReport) int64 { return int64(of(q.GetLoad())) })
	}
	amounts := func(of func(*api.Resource) int64, unit int64) string {
		load := func(part func(*api.Load) *api.Resource) int64 {
			return sum(func(q *api.QueueReport) int64 { return of(part(q.GetLoad())) })
		}
		allocated := load((*api.Load).GetAllocated)
		free := of(t.Cluster.GetCapacity()) - of(t.Cluster.GetLoad().GetAllocated())
		available := max(0, min(free, sum(func(q *api.QueueReport) int64 { return of(q.GetMaximum()) })-allocated))
		return fmt.Sprintf("%d available, %d allocated, %d pending, %d reserved",
			available/unit, allocated/unit, load((*api.Load).GetPending)/unit, load((*api.Load).GetReserved)/unit)
	}
	n := t.Cluster.GetNodes()
	days, hours, minutes := splitMinutes(t.Cluster.GetTimeMs() - t.Cluster.GetStartedMs())
	type counts = api.ApplicationCounts
	return []string{
		fmt.Sprintf("YARN top - %s, up %dd, %d:%d, %d active users, queue(s): %s",
			time.UnixMilli(t.Cluster.GetTimeMs()).Format(time.TimeOnly), days, hours, minutes, len(users), strings.Join(paths, ",")),
		fmt.Sprintf("NodeManager(s): %d total, %d active, %d unhealthy, %d decommissioning, %d decommissioned, %d lost, 0 rebooted, %d shutdown",
			n.GetRunning()+n.GetUnhealthy()+n.GetDecommissioning(), n.GetRunning(), n.GetUnhealthy(), n.GetDecommissioning(), n.GetDecommissioned(), n.GetLost(), n.GetShutdown()),
		fmt.Sprintf("Queue(s) Applications: %d running, %d submitted, %d pending, %d completed, %d killed, %d failed",
			apps((*counts).GetRunning), apps((*counts).GetSubmitted), apps((*counts).GetAccepted), apps((*counts).GetFinished), apps((*counts).GetKilled), apps((*counts).GetFailed)),
		"Queue(s) Mem(GB): " + amounts((*api.Resource).GetMemoryMb, 1024),
		"Queue(s) VCores: " + amounts((*api.Resource).GetVcores, 1),
		fmt.Sprintf("Queue(s) Containers: %d allocated, %d pending, %d reserved",
			containers((*api.Load).GetContainers), containers((*api.Load).GetPendingContainers), containers((*api.Load).GetReservedContainers)),
	}
}

// JSON writes the cluster, the queues that were asked for, and the applications.
func (t *Top) JSON(w io.Writer) error {
	var all struct {
		Cluster      json.RawMessage   `json:"cluster"`
		Queues       []json.RawMessage `json:"queues"`
		Applications []json.RawMessage `json:"applications"`
	}
	var errs [3]error
	all.Cluster, errs[0] = protojson.Marshal(t.Cluster)
	all.Queues, errs[1] = encodeAll(t.Queues)
	all.Applications, errs[2] = encodeAll(t.Applications)
	return cmp.Or(errs[0], errs[1], errs[2], writeJSON(w, all, "  "))
}
