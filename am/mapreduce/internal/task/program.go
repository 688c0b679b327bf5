package task

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/am/mapreduce/internal/lines"
	"github.com/clew/clew/am/mapreduce/internal/sorter"
)

// timeoutChecks is how many times in a row a program must be found idle to have passed its time.
const timeoutChecks = 10

// errUnread stops the input of a program that has closed it.
var errUnread = errors.New("the program reads no more")

// through returns what a program makes of some records. Role is "mapper", "combiner" or "reducer".
// The input is read on another goroutine than the one that takes the result.
func (t *task) through(ctx context.Context, role string, program job.Program, input sorter.Records) sorter.Records {
	if program.Identity() {
		return input
	}
	name := fmt.Sprintf("the %s %.200q", role, strings.Join(program.Command, " "))
	return func(emit sorter.Emit) error {
		p, err := start(program.Command, t.variables)
		if err != nil {
			return fmt.Errorf("%s cannot be started: %w", name, err)
		}
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		context.AfterFunc(ctx, func() { _ = p.Process.Kill(); p.closePipes() })
		check := func(err error) {
			if err != nil {
				fail(err)
			}
		}
		var (
			helpers sync.WaitGroup
			unread  bool
			exit    = make(chan error, 1)
		)
		helpers.Go(func() {
			err := t.feed(p, program.In, input)
			if unread = errors.Is(err, errUnread); !unread {
				check(err)
			}
		})
		helpers.Go(func() { check(t.relay(&p.stderr)) })
		go func() { check(t.watch(ctx, name, p)) }()
		go func() { exit <- t.wait(name, p, program.Command) }()
		written, err := t.collect(p, program.Out, emit)
		if errors.Is(err, lines.ErrTooLong) {
			err = fmt.Errorf("in the output of %s, %w", name, err)
		}
		check(err)
		err = <-exit
		_ = p.stdin.file.Close() // A child that it left behind might hold the other end, and never read.
		p.stderr.letGo()
		if helpers.Wait(); ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil && unread && written < t.spec.UnreadAfter {
			return fmt.Errorf("%s ended before it had read its input, as when the start of a pipeline crashes; if it is meant to, add -D %s=0", name, job.UnreadKey)
		}
		return err
	}
}

// wait returns once a program has exited, with an error if that was a failure. Otherwise a child may still write its output.
func (t *task) wait(name string, p *process, command []string) error {
	err := p.Wait()
	if p.exited.Store(true); err == nil || t.spec.IgnoreExitCode {
		return nil
	}
	p.stdout.letGo()
	if status, _ := p.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return fmt.Errorf("%s died of signal %d (%s)", name, status.Signal(), status.Signal())
	}
	return errors.Join(fmt.Errorf("%s exited with code %d", name, p.ProcessState.ExitCode()), p.explain(command))
}

// feed returns errUnread if a program stops reading before the last buffer. As in Hadoop, it may leave that one.
func (t *task) feed(p *process, format lines.Format, input sorter.Records) error {
	writer := lines.NewWriter(&p.stdin, format)
	err := input(func(key, value []byte) error {
		if writer.Write(key, value) != nil {
			return errUnread
		}
		return nil
	})
	if err != nil && !errors.Is(err, errUnread) {
		return err
	}
	if writer.Flush() != nil {
		t.status.add("Programs that left input unread", 1)
	}
	_ = p.stdin.file.Close()
	return err
}

func (t *task) collect(p *process, format lines.Format, emit sorter.Emit) (count int64, err error) {
	reader, split := lines.NewReader(p, "", t.phase.MaxLine()), format.Splitter()
	for ; ; count++ {
		line, err := reader.Next()
		if err == nil {
			err = emit(split(line))
		} else if errors.Is(err, io.EOF) {
			return count, nil
		}
		if err != nil {
			return count, err
		}
	}
}

// relay passes on a program's standard error, less the lines that report a counter or a status.
func (t *task) relay(stderr io.Reader) error {
	reader, writer, prefix := bufio.NewReaderSize(stderr, 64<<10), bufio.NewWriter(t.stderr), []byte(t.spec.ReporterPrefix)
	defer func() { _ = writer.Flush() }() // A full log is no reason to fail.
	for midLine := false; ; {
		piece, ending := reader.ReadSlice('\n')
		understood, err := false, error(nil)
		if order, found := bytes.CutPrefix(piece, prefix); found && !midLine {
			if understood, err = t.status.obey(string(order)); err != nil {
				return err
			}
		}
		if !understood {
			_, _ = writer.Write(piece)
		}
		if midLine = errors.Is(ending, bufio.ErrBufferFull); ending != nil && !midLine {
			if len(piece) > 0 && !understood {
				_ = writer.WriteByte('\n')
			}
			return nil
		}
		if reader.Buffered() == 0 {
			_ = writer.Flush()
		}
	}
}

// watch returns an error once a program has been idle for the job's time-out.
func (t *task) watch(ctx context.Context, name string, p *process) error {
	if t.spec.Timeout == 0 {
		return nil
	}
	ticker := time.NewTicker(t.spec.Timeout / timeoutChecks)
	defer ticker.Stop()
	for idle, seen := 0, int64(0); idle < timeoutChecks; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if idle++; p.activity() != seen || p.unheard.Load() {
			idle, seen = 0, p.activity()
		}
	}
	if p.exited.Load() {
		return fmt.Errorf("%s has exited, and for %s a process that it started has held its output open; end that one, or start it with >/dev/null", name, t.spec.Timeout)
	}
	return fmt.Errorf("%s hangs: for %s it read no input, wrote no output and reported no status; if it is only slow, "+
		"raise mapreduce.task.timeout, or have it write reporter:status:WORDS to standard error", name, t.spec.Timeout)
}
