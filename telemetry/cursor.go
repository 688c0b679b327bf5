package telemetry

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/clew/clew/eventlog"
)

const cursorFile = "trace-cursor"

// cursor is the last commit whose spans are all delivered. Any goroutine may read its position;
// the rest belongs to the exporter. A cursor that is too old costs only repeats.
type cursor struct {
	path     string
	logger   *slog.Logger
	at       atomic.Pointer[eventlog.Position] // Nil until loaded.
	saved    eventlog.Slot
	failures throttle
}

func (c *cursor) loaded() bool { return c.at.Load() != nil }

func (c *cursor) position() eventlog.Position {
	if at := c.at.Load(); at != nil {
		return *at
	}
	return eventlog.Position{}
}

// load reads the file, once. It starts from the beginning of the log if the file is missing, damaged or of another log.
func (c *cursor) load(ctx context.Context, log eventlog.Store) error {
	if c.loaded() {
		return nil
	}
	var at eventlog.Position
	content, err := os.ReadFile(c.path)
	if err == nil {
		err = at.UnmarshalBinary(content)
	}
	if err == nil {
		if err = eventlog.Check(ctx, log, at); eventlog.Retryable(err) || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
	}
	if err != nil {
		at = eventlog.Position{}
		if !errors.Is(err, fs.ErrNotExist) {
			c.logger.Warn("the trace cursor is of no use, so spans are exported again", "file", c.path, "error", err)
		}
	}
	c.saved = at.Slot
	c.at.Store(&at)
	return nil
}

func (c *cursor) save() {
	at := c.at.Load()
	if at == nil || at.Slot == c.saved {
		return
	}
	content, err := at.MarshalBinary()
	if err == nil {
		err = replaceFile(c.path, content)
	}
	if err == nil {
		c.saved = at.Slot
	} else if c.failures.due() {
		c.logger.Warn("the trace cursor cannot be saved, so a restart will export spans again", "error", err)
	}
}
