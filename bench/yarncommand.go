package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/clew/clew/internal/testpeer"
)

const (
	listedApplications = 20
	listRuns           = 11
)

// runYarnCommand times `yarn application -list` on each cluster, with the same waiting applications.
func runYarnCommand(ctx context.Context) error {
	ours, err := startCluster("")
	if err != nil {
		return err
	}
	defer ours.stop()
	site, err := testpeer.NewHadoop(filepath.Join(ours.dir, "hadoop"))
	if err != nil {
		return err
	}
	defer site.Stop()
	if err := site.StartYARN(ctx, 0); err != nil {
		return err
	}
	link := filepath.Join(ours.dir, "yarn")
	if err := os.Symlink(ours.binary, link); err != nil {
		return err
	}
	for range listedApplications {
		if err := ours.clew("run", "--detach", "--memory", "128", "--", "sleep", "600"); err != nil {
			return err
		}
		if err := submitByREST(ctx, site.WebAddress(), "sleep 600"); err != nil {
			return err
		}
	}
	timeList := func(command func() *exec.Cmd) (time.Duration, error) {
		return median(listRuns, func() error {
			output, err := command().Output()
			if rows := bytes.Count(output, []byte("\napplication_")); err == nil && rows != listedApplications {
				err = fmt.Errorf("the list has %d rows: %s", rows, output)
			}
			return err
		})
	}
	clew, err := timeList(func() *exec.Cmd {
		command := ours.command("application", "-list")
		command.Path, command.Args[0] = link, link
		return command
	})
	if err != nil {
		return err
	}
	// The site's options for Java, which favour a quick start, make Hadoop's command faster than its defaults do.
	hadoop, err := timeList(func() *exec.Cmd { return site.Command(ctx, "application", "-list") })
	if err != nil {
		return err
	}
	ratio := float64(hadoop) / float64(clew)
	table := newTable("Hadoop")
	table.row("yarn application -list, median", fmt.Sprintf("%s, %.0f times as fast", ms(clew), ratio), "20 times", ratio >= 20, ms(hadoop))
	return table.Flush()
}
