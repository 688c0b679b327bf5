package task

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/am/mapreduce/internal/sorter"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/shuffle"
)

const (
	// maxBatch is how many outputs one request asks a node for.
	maxBatch = 100
	// maxLosses is how often one map may be lost to a reducer. After that the fault is likely the reducer's.
	maxLosses = 4
	// busyPatience is added to the job's for a node that answers, but is busy or starting.
	busyPatience = time.Minute
	// masterTimeout is longer than a master holds a request.
	masterTimeout = 30 * time.Second
	retryPause    = 200 * time.Millisecond
)

// copier brings a reducer's share of each map's output into one file, from several nodes at once.
type copier struct {
	*task
	file    sorter.File
	client  *shuffle.Client
	slots   chan struct{}
	workers sync.WaitGroup
	// end is called with errCopied, or with why the reducer fails.
	end context.CancelCauseFunc

	mu     sync.Mutex
	runs   []sorter.Run
	have   []bool
	copied int
	size   int64
	queues map[string][]job.MapOutput // By node. A node is listed for as long as it has a worker.
	losses map[int][]string           // The containers whose output was lost, by map.
}

var errCopied = errors.New("all map output is here")

func (t *task) copyOutputs(ctx context.Context, file sorter.File) ([]sorter.Run, error) {
	key, err := shuffle.ParseKey(os.Getenv(job.ShuffleKeyVariable))
	maps := t.spec.Map.Tasks
	if err != nil || maps == 0 {
		return nil, err
	}
	c := &copier{task: t, file: file, client: shuffle.NewClient(t.container.Attempt.App.String(), key), slots: make(chan struct{}, t.spec.Fetchers),
		runs: make([]sorter.Run, maps), have: make([]bool, maps), queues: map[string][]job.MapOutput{}, losses: map[int][]string{}}
	defer c.client.Close()
	t.status.enter("copying map output", func() float32 {
		c.mu.Lock()
		defer c.mu.Unlock()
		return job.CopiedShare * share(int64(c.copied), int64(maps))
	})
	ctx, c.end = context.WithCancelCause(ctx)
	for request := (job.OutputsRequest{}); ctx.Err() == nil; {
		var response job.OutputsResponse
		if body, err := post(ctx, t, job.OutputsPath, request); err != nil {
			c.end(err)
		} else if err := json.Unmarshal(body, &response); err != nil {
			c.end(fmt.Errorf("the master's list of outputs: %w", err))
		}
		c.enqueue(ctx, response.Outputs)
		request = response.Next
	}
	if c.workers.Wait(); !errors.Is(context.Cause(ctx), errCopied) {
		return nil, context.Cause(ctx)
	}
	return c.runs, nil
}

// post calls the master, whichever attempt that is, until one answers.
func post[Request job.OutputsRequest | job.Loss](ctx context.Context, t *task, path string, message Request) ([]byte, error) {
	content, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	once := func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, masterTimeout)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.master.URL()+path, bytes.NewReader(content))
		if err != nil {
			return nil, err
		}
		response, err := t.master.Do(request)
		if err != nil {
			return nil, err
		}
		defer func() { _ = response.Body.Close() }()
		if response.StatusCode != http.StatusOK {
			return nil, fmt.Errorf("the master answered %s", response.Status)
		}
		return io.ReadAll(response.Body)
	}
	for {
		if body, err := once(); err == nil || api.KindOf(err) == api.ErrorKind_ERROR_KIND_CONFLICT || !pause(ctx) {
			return body, err
		}
	}
}

// pause returns false if ctx ends first.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryPause):
		return true
	}
}

func (c *copier) enqueue(ctx context.Context, outputs []job.MapOutput) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, output := range outputs {
		queue, served := c.queues[output.NodeURL]
		if c.queues[output.NodeURL] = append(queue, output); !served {
			c.workers.Go(func() { c.serve(ctx, output.NodeURL) })
		}
	}
}

// next takes a node's next outputs, each map once. With none left, its worker must end.
func (c *copier) next(node string) (batch []job.MapOutput) {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := c.queues[node]
	for ; len(queue) > 0 && len(batch) < maxBatch; queue = queue[1:] {
		if !c.have[queue[0].Map] && !slices.Contains(batch, queue[0]) {
			batch = append(batch, queue[0])
		}
	}
	if c.queues[node] = queue; len(batch) == 0 {
		delete(c.queues, node)
	}
	return batch
}

func (c *copier) serve(ctx context.Context, node string) {
	for batch := c.next(node); len(batch) > 0 && ctx.Err() == nil; batch = c.next(node) {
		for heard := time.Now(); len(batch) > 0 && ctx.Err() == nil; {
			fetched, err := c.fetch(ctx, node, batch)
			if batch = batch[fetched:]; fetched > 0 {
				heard = time.Now()
			}
			patience := c.spec.FetchPatience
			if api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNAVAILABLE {
				patience += busyPatience
			}
			missing, isMissing := errors.AsType[*shuffle.MissingError](err)
			_, ownDisk := errors.AsType[*fs.PathError](err)
			switch {
			case len(batch) == 0:
			case ownDisk:
				c.end(err)
			case isMissing, errors.Is(err, sorter.ErrDamaged):
				i := max(0, slices.IndexFunc(batch, func(o job.MapOutput) bool { return isMissing && o.Container == missing.MapID }))
				c.lose(ctx, batch[i], false, err)
				batch = slices.Delete(batch, i, i+1)
			case time.Since(heard) < patience:
				pause(ctx)
			default:
				c.lose(ctx, batch[0], true, err)
				batch = batch[1:] // The others get one more try each, so that the master hears of all.
			}
		}
	}
}

// fetch returns how many of the outputs it got, from the first on.
func (c *copier) fetch(ctx context.Context, node string, batch []job.MapOutput) (fetched int, err error) {
	c.slots <- struct{}{}
	defer func() { <-c.slots }()
	ids := make([]string, len(batch))
	for i, output := range batch {
		ids[i] = output.Container
	}
	err = c.client.Fetch(ctx, node, c.Task.Index, ids, func(_ string, segment shuffle.Segment, stored io.Reader) error {
		c.mu.Lock()
		offset := c.size
		c.size += segment.StoredBytes
		c.mu.Unlock()
		run, err := sorter.Receive(c.file, offset, segment.StoredBytes, stored)
		if err == nil {
			c.keep(batch[fetched].Map, run)
			fetched++
		}
		return err
	})
	return fetched, err
}

func (c *copier) keep(index int, run sorter.Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.have[index] {
		c.runs[index], c.have[index] = run, true
		if c.copied++; c.copied == len(c.runs) {
			c.end(errCopied)
		}
	}
}

// lose has the master run a map again.
func (c *copier) lose(ctx context.Context, output job.MapOutput, wholeNode bool, why error) {
	c.mu.Lock()
	if !slices.Contains(c.losses[output.Map], output.Container) {
		c.losses[output.Map] = append(c.losses[output.Map], output.Container)
	}
	have, losses := c.have[output.Map], len(c.losses[output.Map])
	c.mu.Unlock()
	if have || ctx.Err() != nil {
		return
	}
	if losses >= maxLosses {
		c.end(fmt.Errorf("map %d has run %d times, and its output never came; the last time, from %s: %w; "+
			"every node must reach the others' ports, and run a clew that has the shuffle service", output.Map, losses, output.NodeURL, why))
	} else if _, err := post(ctx, c.task, job.LossPath, job.Loss{Output: output, WholeNode: wholeNode, Why: why.Error()}); err != nil {
		c.end(err)
	}
}
