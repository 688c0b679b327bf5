package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/clew/clew/internal/testpeer"
)

// Both clusters have one node, with room for a master and a task for each core, all of this size.
const streamingMB = 1024

type streamingJob struct{ name, mapper, reducer string }

var streamingJobs = []streamingJob{
	{"word count", `awk '{ for (i = 1; i <= NF; i++) print $i "\t1" }'`,
		`awk '{ if ($1 "" != w && NR > 1) { print w "\t" n; n = 0 } w = $1 ""; n += $2 } END { if (NR) print w "\t" n }'`},
	{"sort", "cat", "cat"},
}

// arguments are the same for both. Splits of HDFS's size, and reducers that wait for the last map, spare Hadoop JVMs.
func (j streamingJob) arguments(input, output string) []string {
	return []string{"-D", "mapreduce.input.fileinputformat.split.minsize=134217728", "-D", "mapreduce.job.reduce.slowstart.completedmaps=1",
		"-D", fmt.Sprint("mapreduce.map.memory.mb=", streamingMB), "-D", fmt.Sprint("mapreduce.reduce.memory.mb=", streamingMB),
		"-D", fmt.Sprint("yarn.app.mapreduce.am.resource.mb=", streamingMB),
		"-input", input, "-output", output, "-mapper", j.mapper, "-reducer", j.reducer, "-numReduceTasks", fmt.Sprint(runtime.NumCPU())}
}

// runMapReduce times the same streaming jobs on clew and on Hadoop's YARN, from the command's start to its end.
func runMapReduce(largeMB int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	nodeMB := fmt.Sprint(streamingMB * (runtime.NumCPU() + 1))
	ours, err := startCluster("", "--node-memory", nodeMB, "--node-vcores", fmt.Sprint(runtime.NumCPU()+1))
	if err != nil {
		return err
	}
	defer ours.stop()
	site, err := testpeer.NewHadoop(filepath.Join(ours.dir, "hadoop"))
	if err != nil {
		return err
	}
	defer site.Stop()
	// By default Hadoop would spend whole seconds waiting for its next heartbeat or poll.
	site.JavaOptions = ""
	maps.Copy(site.Files["yarn-site.xml"], map[string]string{"yarn.nodemanager.resource.memory-mb": nodeMB, "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "100"})
	maps.Copy(site.Files["mapred-site.xml"], map[string]string{"yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "100",
		"mapreduce.client.progressmonitor.pollinterval": "100", "mapreduce.client.completion.pollinterval": "100"})
	if err := site.StartYARN(ctx, 1); err != nil {
		return err
	}
	commands := [2]func(args []string) *exec.Cmd{
		func(args []string) *exec.Cmd { return ours.command(append([]string{"mapreduce"}, args...)...) },
		func(args []string) *exec.Cmd {
			return site.Command(ctx, append([]string{"jar", site.Jar("hadoop-streaming")}, args...)...)
		},
	}

	table, input := newTable("Hadoop Streaming on YARN"), filepath.Join(ours.dir, "words")
	for _, size := range []struct{ megabytes, runs, factor int }{{10, 3, 10}, {largeMB, 1, 2}} {
		if size.megabytes == 0 {
			continue
		}
		if err := writeWords(input, size.megabytes*1e6); err != nil {
			return err
		}
		for _, job := range streamingJobs {
			took, err := race(commands, job, input, size.runs)
			if err != nil {
				return fmt.Errorf("%s of %d MB: %w", job.name, size.megabytes, err)
			}
			fmt.Fprintf(os.Stderr, "%s of %d MB: clew %s, Hadoop %s\n", job.name, size.megabytes, ms(took[0]), ms(took[1])) // The table is many minutes away.
			factor := took[1].Seconds() / took[0].Seconds()
			table.row(fmt.Sprintf("%s, %d MB", job.name, size.megabytes), fmt.Sprintf("%.2f s, %.1f times as fast", took[0].Seconds(), factor),
				fmt.Sprint(size.factor, " times"), factor >= float64(size.factor), fmt.Sprintf("%.1f s", took[1].Seconds()))
		}
	}
	return table.Flush()
}

// race returns each command's median time, and fails unless all runs wrote the same parts.
func race(commands [2]func([]string) *exec.Cmd, job streamingJob, input string, runs int) (medians [2]time.Duration, err error) {
	output, digests := input+".out", map[string]bool{}
	for i, command := range commands {
		times := make([]time.Duration, runs)
		for run := range times {
			cmd, started := command(job.arguments(input, output)), time.Now()
			if said, err := cmd.CombinedOutput(); err != nil {
				return medians, fmt.Errorf("%s: %w: %s", cmd.Path, err, said)
			}
			times[run] = time.Since(started)
			digest, err := digestParts(output)
			if err := errors.Join(err, os.RemoveAll(output)); err != nil {
				return medians, err
			}
			digests[digest] = true
		}
		slices.Sort(times)
		medians[i] = times[runs/2]
	}
	if len(digests) != 1 {
		return medians, errors.New("clew and Hadoop wrote different parts")
	}
	return medians, nil
}

func digestParts(folder string) (string, error) {
	parts, err := filepath.Glob(filepath.Join(folder, "part-*"))
	if err != nil || len(parts) == 0 {
		return "", errors.Join(err, errors.New("the job wrote no part"))
	}
	hash := sha256.New()
	for _, part := range parts {
		file, err := os.Open(part)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(hash, io.MultiReader(strings.NewReader(part), file))
		if err := errors.Join(err, file.Close()); err != nil {
			return "", err
		}
	}
	return string(hash.Sum(nil)), nil
}

// writeWords makes lines of 1 to 20 words of 2 to 12 letters, as unevenly common as a language's.
func writeWords(path string, size int) error {
	random, words := rand.New(rand.NewPCG(1, 0)), make([]string, 200_000)
	for i := range words {
		letters := make([]byte, 2+random.IntN(11))
		for j := range letters {
			letters[j] = byte('a' + random.IntN(26))
		}
		words[i] = string(letters)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	writer, rank := bufio.NewWriter(file), rand.NewZipf(random, 1.05, 3, uint64(len(words)-1))
	for line := []byte(nil); size > 0; size -= len(line) {
		line = line[:0]
		for range 1 + random.IntN(20) {
			line = append(append(line, words[rank.Uint64()]...), ' ')
		}
		line[len(line)-1] = '\n'
		_, _ = writer.Write(line) // Flush has the error.
	}
	return errors.Join(writer.Flush(), file.Close())
}
