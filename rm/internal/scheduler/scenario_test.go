package scheduler_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
	"github.com/clew/clew/rm/internal/scheduler"
)

var rewrite = flag.Bool("rewrite", false, "replace the expected output of the scenario files")

// TestScenarios plays each file in testdata, whose README gives the commands. It plays each a
// second time with the scheduler rebuilt from the state before every step.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(path, "testdata/"), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			played, counts := play(t, string(text), false)
			if *rewrite {
				require.NoError(t, os.WriteFile(path, []byte(played), 0o644))
			} else {
				require.Equal(t, string(text), played)
			}
			_, countsAfterRestarts := play(t, string(text), true)
			if !strings.Contains(string(text), "# A restart would start the clocks afresh.") {
				require.Equal(t, counts, countsAfterRestarts, "restarts change the outcome")
			}
		})
	}
}

// play returns the scenario with the output that it really gives, and the containers after each step.
func play(t *testing.T, text string, restarts bool) (played string, counts []string) {
	p := &player{t: t, files: newFiles(), byName: map[string]*job{}, names: map[string]string{}}
	var steps []string
	for step := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		commands, _, hasOutput := strings.Cut(step, "\n----")
		if p.out = nil; restarts && p.sim != nil {
			p.restart()
			p.run()
		}
		for line := range strings.SplitSeq(commands, "\n") {
			if !strings.HasPrefix(line, "#") {
				p.line(line)
			}
		}
		if hasOutput && len(p.out) == 0 {
			p.do("counts")
		}
		if len(p.out) > 0 {
			commands += "\n----\n" + strings.Join(p.out, "\n")
		}
		if steps = append(steps, commands); p.sim != nil {
			counts = append(counts, p.counts())
		}
	}
	p.windUp()
	return strings.Join(steps, "\n\n") + "\n", counts
}

type player struct {
	*sim
	t      *testing.T
	files  *files
	byName map[string]*job
	names  map[string]string // Of applications, by id.
	out    []string
	shown  int // Of the decisions.

	words   []string
	options map[string]string
}

func (p *player) line(line string) {
	verb, rest, _ := strings.Cut(line, " ")
	properties := p.files.site
	switch verb {
	case "capacity":
		properties = p.files.capacity
		fallthrough
	case "site":
		for field := range strings.FieldsSeq(rest) {
			key, value, _ := strings.Cut(field, "=")
			if properties[key] = strings.ReplaceAll(value, "~", " "); value == "" {
				delete(properties, key)
			}
		}
	case "open":
		p.line("capacity maximum-am-resource-percent=1 user-limit-factor=-1")
	case "fair":
		p.files.allocations += rest
	case "reset":
		p.windUp()
		p.sim, p.shown = nil, 0
		if rest != "cluster" {
			p.files = newFiles()
		}
	default:
		if p.sim == nil {
			p.sim = newSim(p.t, p.files.load(p.t), true)
			watch(p.sim)
		}
		for command := range strings.SplitSeq(line, ", ") {
			p.do(command)
		}
		p.settle()
	}
}

func (p *player) printf(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	for id, name := range p.names {
		line = strings.ReplaceAll(line, id, name)
	}
	p.out = append(p.out, line)
}

func (p *player) report(err error) {
	if err != nil {
		p.printf("%s: %v", strings.TrimPrefix(api.KindOf(err).String(), "ERROR_KIND_"), err)
	}
}

func (p *player) number(text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(p.t, err)
	return n
}

func (p *player) duration(text string) int64 {
	d, err := time.ParseDuration(text)
	require.NoError(p.t, err)
	return d.Milliseconds()
}

func (p *player) word(at int, fallback string) string {
	if at < len(p.words) {
		return p.words[at]
	}
	return fallback
}

// size reads MB, MB/vcores or MB/vcores/GPUs.
func (p *player) size(text string) *api.Resource {
	parts := append(strings.Split(text, "/"), "1")
	size := &api.Resource{MemoryMb: int64(p.number(parts[0])), Vcores: int64(p.number(parts[1]))}
	if len(parts) == 4 {
		size.Named = map[string]int64{"gpu": int64(p.number(parts[2]))}
	}
	return size
}

func show(size *api.Resource) string {
	return fmt.Sprintf("%d/%d", size.GetMemoryMb(), size.GetVcores())
}

func (p *player) job() *job {
	require.Contains(p.t, p.byName, p.words[1])
	return p.byName[p.words[1]]
}

func (p *player) user(name string) scheduler.User {
	groups := map[string][]string{"u1": {"g1"}, "u2": {"g2"}, "u3": {"g2"}, "u4": {"g4"}, "u5": {"g5", "g6", "g2"}}
	return scheduler.User{Name: name, Groups: groups[name], Admin: name == "admin", CheckACLs: p.state.Config.GetAclsEnabled()}
}

func list(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}

func (p *player) do(command string) {
	p.words, p.options = nil, map[string]string{}
	for field := range strings.FieldsSeq(command) {
		if key, value, isOption := strings.Cut(field, "="); isOption {
			p.options[key] = value
		} else {
			p.words = append(p.words, field)
		}
	}
	if !p.act() && !p.query() {
		require.Fail(p.t, "unknown command", command)
	}
}

func (p *player) act() bool {
	switch p.words[0] {
	case "nodes":
		for range p.number(p.words[1]) {
			spec := &api.NodeSpec{Capacity: p.size(p.words[2]), Label: p.options["label"], Rack: p.options["rack"]}
			if name := p.options["name"]; name != "" {
				spec.Id = name + ":1"
			}
			p.addNode(spec)
		}
	case "lose":
		p.loseNode(p.state.Nodes[cluster.NodeID(p.words[1]+":1")])
	case "submit", "place":
		p.submitJob()
	case "ask":
		p.askFor(p.job())
	case "end":
		workers := slices.DeleteFunc(p.workers(p.job()), func(c *cluster.Container) bool {
			return p.options["on"] != "" && c.Node.ID.Host() != p.options["on"]
		})
		for _, c := range workers[:min(len(workers), p.number(p.words[2]))] {
			p.end(c, api.ExitReason_EXIT_REASON_EXITED)
		}
	case "finish":
		p.finish(p.job())
	case "move":
		p.report(p.move(p.job(), p.user(cmp.Or(p.options["by"], p.app(p.job()).Record.GetUser())), p.words[2]))
	case "priority":
		p.report(p.prioritize(p.job(), p.user(p.app(p.job()).Record.GetUser()), int32(p.number(p.words[2]))))
	case "blacklist":
		p.blacklist(p.job(), list(p.options["add"]), list(p.options["remove"]))
	case "pass":
		p.pass(p.duration(p.words[1]) - 1)
	case "slow-nodes":
		p.slowNodes = p.words[1] == "on"
	case "refresh":
		p.configure(p.files.load(p.t))
	case "restart":
		p.restart()
	case "crash-after":
		p.runAndCrash(p.number(p.words[1]))
	default:
		return false
	}
	return true
}

func (p *player) submitJob() {
	if p.words[0] == "place" {
		p.words = slices.Insert(p.words, 1, "app")
	}
	submission := &api.Submission{
		Name: p.words[1], Queue: strings.TrimPrefix(p.word(3, "-"), "-"), Label: p.options["label"],
		LifetimeMs: p.duration(cmp.Or(p.options["lifetime"], "0")), Unmanaged: p.options["master"] == "none",
	}
	if !submission.Unmanaged {
		submission.MasterResource = p.size(cmp.Or(p.options["master"], "1024"))
	}
	if text := p.options["priority"]; text != "" {
		submission.Priority = new(int32(p.number(text)))
	}
	if p.words[0] == "place" {
		admission, err := p.sched.Admit(p.user(p.words[2]), submission)
		if p.report(err); err == nil {
			terms := fmt.Sprintf(" priority=%d lifetime=%s label=%s", admission.Priority, time.Duration(admission.LifetimeMs)*time.Millisecond, admission.Label)
			p.printf("%s", admission.Queue+strings.TrimSuffix(strings.NewReplacer(" priority=0", "", " lifetime=0s", "").Replace(terms), " label="))
		}
		return
	}
	var initial []*api.Ask
	if len(p.words) > 4 {
		initial = append(initial, &api.Ask{Priority: 1, Count: int32(p.number(p.words[4])), Resource: p.size(p.word(5, "1024")), Gang: p.options["gang"] != ""})
	}
	j, err := p.submit(p.user(p.words[2]), submission, initial...)
	if p.report(err); err == nil {
		p.byName[j.name], p.names[j.id.String()] = j, j.name
	}
}

func (p *player) askFor(j *job) {
	j.asks++
	total := func() *api.Ask {
		return &api.Ask{
			Priority: int32(p.number(cmp.Or(p.options["priority"], fmt.Sprint(j.asks)))), RequestId: int64(p.number(cmp.Or(p.options["id"], "0"))),
			Count: int32(p.number(p.words[2])), Resource: p.size(p.word(3, "1024")), Label: p.options["label"], Gang: p.options["gang"] != "",
		}
	}
	for _, place := range append(list(p.options["at"]), "") {
		ask := total()
		ask.Place, ask.Strict = place, slices.Contains(list(p.options["strict"]), cmp.Or(place, "*"))
		p.report(p.ask(j, ask))
	}
}

func (p *player) counts() string {
	var counts []string
	for _, j := range p.jobs {
		counts = append(counts, fmt.Sprintf("%s=%d", j.name, len(p.app(j).Containers)))
	}
	return strings.Join(counts, " ")
}

func (p *player) query() bool {
	switch p.words[0] {
	case "counts":
		p.printf("%s", p.counts())
	case "held":
		p.printf("%s holds %s", p.words[1], show(p.state.Names().Proto(p.app(p.job()).Allocated)))
	case "where":
		onNode := map[string]int{}
		for _, c := range p.workers(p.job()) {
			onNode[c.Node.ID.Host()]++
		}
		line := p.words[1] + " has workers on"
		for _, host := range slices.Sorted(maps.Keys(onNode)) {
			line += fmt.Sprintf(" %s=%d", host, onNode[host])
		}
		p.printf("%s", line)
	case "lost":
		p.printf("%s lost %d", p.words[1], p.app(p.job()).Record.GetContainersPreempted())
	case "why":
		p.printf("%s: %s", p.words[1], cmp.Or(explain.Wait(p.sched.Wait(p.app(p.job()))), "It does not wait."))
	case "explain":
		p.explain(p.app(p.job()))
	case "queues":
		for _, q := range p.sched.Queues()[1:] {
			p.printf("%s %s used=%s guaranteed=%s maximum=%s applications=%d waiting=%d", q.GetPath(), q.GetState(),
				show(q.GetUsed()), show(q.GetGuaranteed()), show(q.GetMaximum()), q.GetApplications(), q.GetWaitingApplications())
		}
	case "largest":
		p.printf("%s", show(p.state.Names().Proto(p.sched.MaximumAllocation(p.words[1]))))
	case "deadline":
		app := p.app(p.job())
		p.printf("%s", time.Duration(p.sched.CapDeadline(app, app.Record.GetSubmittedMs()+p.duration(p.words[2]))-app.Record.GetSubmittedMs())*time.Millisecond)
	case "events":
		if p.printf("events:"); p.word(1, "") == "skip" {
			p.out, p.shown = p.out[:len(p.out)-1], len(p.decisions)
		}
		for ; p.shown < len(p.decisions); p.shown++ {
			event := p.decisions[p.shown]
			p.printf("  %.1fs %s", float64(event.GetTimeMs()-startMs)/1000, p.describe(event))
		}
	default:
		return false
	}
	return true
}

func (p *player) explain(app *cluster.App) {
	pending, containers := app.Pending()
	report := &api.ApplicationReport{
		Application: app.Record, Allocated: p.state.Names().Proto(app.Allocated), Containers: int32(len(app.Containers)),
		Pending: p.state.Names().Proto(pending), PendingContainers: int32(containers), NowMs: p.nowMs,
	}
	wait := p.sched.Wait(app)
	for _, line := range explain.Application(report, wait, explain.Holders(p.state, app.ID, wait)) {
		p.printf("%s", line)
	}
}

func (p *player) describe(event *api.Event) string {
	container := func(text, node string) string {
		id, err := cluster.ParseContainerID(text)
		require.NoError(p.t, err)
		return fmt.Sprintf("%s#%d on %s", id.Attempt.App, id.Sequence, cluster.NodeID(node).Host())
	}
	switch body := event.GetBody().(type) {
	case *api.Event_ContainerGranted:
		e := body.ContainerGranted
		line := fmt.Sprintf("granted %s %s", container(e.GetContainerId(), e.GetNodeId()), show(e.GetResource()))
		if id := e.GetDemand().GetRequestId(); id != 0 {
			line += fmt.Sprintf(" id=%d requested=%s", id, show(e.GetDemand().GetRequested()))
		}
		if e.GetLocality() != api.Locality_LOCALITY_UNSPECIFIED {
			line += " " + e.GetLocality().String()
		}
		return line
	case *api.Event_PreemptionWarned:
		e := body.PreemptionWarned
		return fmt.Sprintf("warned %s for %s", container(e.GetContainerId(), e.GetNodeId()), e.GetPreemption().GetApplicationId())
	case *api.Event_PreemptionCancelled:
		return "spared " + container(body.PreemptionCancelled.GetContainerId(), body.PreemptionCancelled.GetNodeId())
	case *api.Event_ContainerStopRequested:
		e := body.ContainerStopRequested
		return fmt.Sprintf("stopped %s: %s", container(e.GetContainerId(), e.GetNodeId()), e.GetStop().GetDiagnostics())
	}
	e := event.GetWaitChanged()
	if e.GetWait() == nil {
		return e.GetApplicationId() + " waits no more"
	}
	return e.GetApplicationId() + " waits: " + explain.Reason(e.GetWait().GetReason())
}
