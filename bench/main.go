// Command bench measures a real `clew up` beside what the machine itself can do. Run it from the
// project's root, on a Linux machine that is otherwise idle:
//
//	go run ./bench [-kafka BROKERS]
//
// With -recovery it measures failovers and restarts of `clew rm` instead, on a broker of its own unless it is given some:
//
//	go run ./bench -recovery [-containers N] [-kafka BROKERS]
//
// With -yarn-command it times `yarn application -list` beside Hadoop's, which scripts/hadoop installs.
//
// With -web it measures the pages of a large cluster with a long history:
//
//	go run ./bench -web [-nodes N] [-applications N]
//
// With -mapreduce it times streaming jobs beside Hadoop's.
//
// With -scale it sets clew beside YARN, and puts the load of a large cluster on a manager:
//
//	go run ./bench -scale [-only PART,PART] [-chart FILE]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	trivialRuns = 41
	tasks       = 1000
	taskRuns    = 5
)

func main() {
	brokers := flag.String("kafka", "", "put the log in a new topic on these brokers")
	idle := flag.Duration("idle", 30*time.Second, "how long to watch the idle cluster")
	recovery := flag.Bool("recovery", false, "measure failovers and restarts")
	containers := flag.Int("containers", 200_000, "with -recovery, how many containers are live")
	yarnCommand := flag.Bool("yarn-command", false, "time the yarn command beside Hadoop's")
	web := flag.Bool("web", false, "measure the web pages")
	nodes := flag.Int("nodes", 10_000, "with -web, how many nodes there are")
	applications := flag.Int("applications", 1_000_000, "with -web, how many applications are past")
	mapReduce := flag.Bool("mapreduce", false, "time streaming jobs beside Hadoop's")
	largeMB := flag.Int("large-mb", 1000, "with -mapreduce, the size of the larger input; 0 leaves it out")
	scale := flag.Bool("scale", false, "measure clew beside YARN, and under the load of a large cluster")
	only := flag.String("only", "", "with -scale, run only these `parts` of "+partNames(allParts()))
	chart := flag.String("chart", "", "with -scale, also draw the result in this SVG `file`")
	flag.Parse()
	var err error
	switch {
	case *scale:
		err = runScale(*only, *chart)
	case *recovery:
		err = runRecovery(*brokers, *containers)
	case *yarnCommand:
		err = runYarnCommand(context.Background())
	case *web:
		err = runWeb(*nodes, *applications)
	case *mapReduce:
		err = runMapReduce(*largeMB)
	default:
		err = run(*brokers, *idle)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(brokers string, idle time.Duration) error {
	cluster, err := startCluster(brokers)
	if err != nil {
		return err
	}
	defer cluster.stop()
	fresh, err := cluster.watchIdle(idle)
	if err != nil {
		return err
	}
	var bareExec, bareMany, bareSync, trivial, many time.Duration
	for _, m := range []struct {
		result *time.Duration
		runs   int
		work   func() error
	}{
		{&bareExec, trivialRuns, bareTrue},
		{&bareMany, taskRuns, manyBareTrue},
		{&bareSync, trivialRuns, func() error { return syncOnce(cluster.dir) }},
		{&trivial, trivialRuns, func() error { return cluster.clew("run", "--", "true") }},
		{&many, taskRuns, func() error { return cluster.clew("run", "-n", fmt.Sprint(tasks), "--", "true") }},
	} {
		if *m.result, err = median(m.runs, m.work); err != nil {
			return err
		}
	}
	used, err := cluster.watchIdle(idle)
	if err != nil {
		return err
	}

	table := newTable("the machine alone")
	row := table.row
	row("clew run -- true, median", ms(trivial), "200 ms", trivial <= 200*time.Millisecond,
		fmt.Sprintf("bash -c /bin/true %s, one fsync %s", ms(bareExec), ms(bareSync)))
	rate := tasks / many.Seconds()
	row("1,000 such tasks, median", fmt.Sprintf("%.0f a second", rate), "200", rate >= 200,
		fmt.Sprintf("bash -c /bin/true %.0f a second", tasks/bareMany.Seconds()))
	for _, idle := range []struct {
		when string
		cost
	}{{"new", fresh}, {"after those jobs", used}} {
		row("idle memory, "+idle.when, fmt.Sprintf("%.0f MiB", idle.residentMiB), "80 MiB", idle.residentMiB < 80, "")
		row("idle CPU, "+idle.when, fmt.Sprintf("%.2f%% of a core", idle.corePercent), "1%", idle.corePercent < 1, "")
	}
	return table.Flush()
}

// table has a row for each measure, with its target and its baseline.
type table struct{ *tabwriter.Writer }

func newTable(baseline string) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	_, _ = fmt.Fprintf(t, "measure (%d cores)\tclew\ttarget\t\t%s\n", runtime.NumCPU(), baseline)
	return t
}

func (t table) row(what, got, target string, met bool, baseline string) {
	_, _ = fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\n", what, got, target, map[bool]string{true: "met", false: "MISSED"}[met], baseline)
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func median(runs int, work func() error) (time.Duration, error) {
	times := make([]time.Duration, runs)
	for i := range times {
		started := time.Now()
		if err := work(); err != nil {
			return 0, err
		}
		times[i] = time.Since(started)
	}
	slices.Sort(times)
	return times[runs/2], nil
}

func bareTrue() error { return exec.Command("bash", "-c", "/bin/true").Run() }

func manyBareTrue() error {
	var group errgroup.Group
	group.SetLimit(2 * runtime.NumCPU())
	for range tasks {
		group.Go(bareTrue)
	}
	return group.Wait()
}

func syncOnce(dir string) error {
	file, err := os.OpenFile(dir+"/fsync", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Write(make([]byte, 4096)); err != nil {
		return err
	}
	return file.Sync()
}
