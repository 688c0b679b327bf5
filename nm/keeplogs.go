package nm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/logbundle"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/nm/internal/logfile"
	"github.com/clew/clew/nm/internal/store"
	"github.com/clew/clew/nm/internal/uptime"
)

const (
	// keepDelay lets the logs of a running application gather, so that many containers cost one object.
	keepDelay = 10 * time.Second
	// maxKeepPause is the longest between tries, while the manager or its store takes nothing.
	maxKeepPause = time.Minute
	// keepPatience is how long a node that stops goes on sending logs.
	keepPatience = 5 * time.Second

	// A bundle is closed at either size, and one container's share is bounded, so it stays under the manager's 4 GiB.
	bundleEntries     = 3000
	bundleBytes       = 256 << 20
	maxContainerBytes = 3 << 30

	// keptName, beside an application's log folders, lists the containers whose logs are in the store.
	keptName = "kept"
)

// unkept are the ended containers whose logs the node has yet to send. The log folders say the same after a restart.
type unkept struct {
	changed chan struct{}
	turn    chan struct{} // Held while logs are being sent.
	last    sync.Once

	mu   sync.Mutex
	apps map[cluster.AppID]*unkeptApp
}

type unkeptApp struct {
	containers []cluster.ContainerID
	due        time.Time
}

func newUnkept() *unkept {
	return &unkept{changed: make(chan struct{}, 1), turn: make(chan struct{}, 1), apps: map[cluster.AppID]*unkeptApp{}}
}

// add has an application's logs sent after a delay at the latest.
func (u *unkept) add(id cluster.AppID, delay time.Duration, containers ...cluster.ContainerID) {
	u.mu.Lock()
	defer u.mu.Unlock()
	app, due := u.apps[id], time.Now().Add(delay)
	if app == nil && len(containers) == 0 {
		return
	} else if app == nil {
		app = &unkeptApp{}
		u.apps[id] = app
	}
	if app.containers = append(app.containers, containers...); app.due.IsZero() || due.Before(app.due) {
		app.due = due
		select {
		case u.changed <- struct{}{}:
		default:
		}
	}
}

// take removes the containers that have been due the longest at a time. If there are none, it returns when some will be.
func (u *unkept) take(by time.Time) (containers []cluster.ContainerID, next time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	var first cluster.AppID
	for id, app := range u.apps {
		if next.IsZero() || app.due.Before(next) {
			first, next = id, app.due
		}
	}
	if !next.IsZero() && !next.After(by) {
		containers = u.apps[first].containers
		delete(u.apps, first)
	}
	return containers, next
}

// keepLogsOf notes a container whose end is durable. The caller holds n.mu.
func (n *Node) keepLogsOf(c *container) {
	if c.app == nil || n.options.LogsStayLocal {
		return
	}
	if n.unkept.add(c.app.id, keepDelay, c.id); c.app.closed {
		n.unkept.add(c.app.id, 0)
	}
}

// keepLogs sends logs to the manager as they fall due. With none to send, it sleeps.
func (n *Node) keepLogs() {
	if n.options.LogsStayLocal {
		return
	}
	n.findUnkept()
	for wait := time.Duration(0); n.ctx.Err() == nil; {
		next, err := n.sendDue(n.ctx, 0)
		if err != nil {
			if wait == 0 && n.ctx.Err() == nil {
				n.options.Logger.Warn("cannot send logs to the manager's store; the node has them, and goes on trying", "error", err)
			}
			wait = min(max(2*wait, errorPause), maxKeepPause)
			pause(n.ctx, wait)
			continue
		}
		var due <-chan time.Time
		if wait = 0; !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-due:
		case <-n.unkept.changed:
		case <-n.ctx.Done():
		}
	}
}

// keepLastLogs is for a node that stops. What it cannot send soon is left to the next node manager.
func (n *Node) keepLastLogs() {
	n.mu.Lock()
	reachable := !n.closed && !api.Retryable(n.linkErr) // A manager that has excluded the node still takes its logs.
	if reachable {
		n.tasks.Add(1)
		defer n.tasks.Done()
	}
	n.mu.Unlock()
	if !reachable {
		return
	}
	n.unkept.last.Do(func() {
		ctx, cancel := context.WithTimeout(n.ctx, keepPatience)
		defer cancel()
		if _, err := n.sendDue(ctx, keepDelay); err != nil {
			n.options.Logger.Warn("some logs are on this node alone until it starts again", "error", err)
		}
	})
}

// sendDue sends all that is due within some time, and returns when more will be.
func (n *Node) sendDue(ctx context.Context, within time.Duration) (next time.Time, err error) {
	select {
	case n.unkept.turn <- struct{}{}:
		defer func() { <-n.unkept.turn }()
	case <-ctx.Done():
		return next, ctx.Err()
	}
	for {
		containers, next := n.unkept.take(time.Now().Add(within))
		if containers == nil {
			return next, nil
		}
		app := containers[0].Attempt.App
		slices.SortFunc(containers, cluster.ContainerID.Compare)
		containers = slices.Compact(containers)
		sent, err := n.sendBundle(ctx, containers)
		n.unkept.add(app, 0, containers[sent:]...) // Behind the others, which it must not hold up.
		if err != nil {
			return next, fmt.Errorf("%s: %w", app, err)
		}
	}
}

func (n *Node) appLogDir(id cluster.AppID) string {
	return filepath.Join(n.options.DataDir, logsName, id.String())
}

// findUnkept takes up what the last node manager did not send.
func (n *Node) findUnkept() {
	apps, _ := os.ReadDir(filepath.Join(n.options.DataDir, logsName))
	for _, folder := range apps {
		app, err := cluster.ParseAppID(folder.Name())
		if err != nil || n.ctx.Err() != nil {
			continue
		}
		list, _ := os.ReadFile(filepath.Join(n.appLogDir(app), keptName))
		kept := map[string]bool{}
		for name := range strings.FieldsSeq(string(list)) {
			kept[name] = true
		}
		folders, _ := os.ReadDir(n.appLogDir(app))
		for _, folder := range folders {
			if id, err := cluster.ParseContainerID(folder.Name()); err == nil && !kept[folder.Name()] && id.Attempt.App == app {
				n.mu.Lock()
				if n.containers[id] == nil {
					n.unkept.add(app, 0, id)
				}
				n.mu.Unlock()
			}
		}
	}
}

// sendBundle sends the logs of the first of one application's containers, and returns how many are dealt with.
func (n *Node) sendBundle(ctx context.Context, containers []cluster.ContainerID) (int, error) {
	app := containers[0].Attempt.App
	if _, err := os.Stat(n.appLogDir(app)); errors.Is(err, fs.ErrNotExist) { // They have expired.
		return len(containers), nil
	}
	spool, err := os.CreateTemp(n.appLogDir(app), "bundle-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = spool.Close() }()
	if err := os.Remove(spool.Name()); err != nil {
		return 0, err
	}
	maxBytes := int64(maxContainerBytes)
	if limit := n.options.LogCapBytes; limit > 0 && limit < maxBytes/2 { // Sparse files, or a disk that frees no blocks, are past the cap.
		maxBytes = 2 * limit
	}
	bundle, count := logbundle.NewWriter(spool), 0
	for ; count < len(containers) && bundle.Entries < bundleEntries && bundle.Bytes < bundleBytes; count++ {
		if err := logfile.Bundle(ctx, bundle, n.logDir(containers[count]), maxBytes); err != nil {
			return 0, err
		}
	}
	if err := bundle.Close(); err != nil {
		return 0, err
	}
	size, err := spool.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	query := url.Values{"node": {n.ID()}, "first": {containers[0].String()}, "last": {containers[count-1].String()}}
	if err := rpc.Retry(ctx, errorPause, func() error { return n.putBundle(ctx, query, io.NewSectionReader(spool, 0, size)) }); err != nil {
		return 0, err
	}
	n.noteKept(ctx, containers[:count], size)
	return count, nil
}

func (n *Node) putBundle(ctx context.Context, query url.Values, bundle *io.SectionReader) error {
	const leastBytesPerSecond = 256 << 10
	ctx, cancel := context.WithTimeout(ctx, uploadStall+time.Duration(bundle.Size()/leastBytesPerSecond)*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, n.managers.URL()+"/logs?"+query.Encode(), bundle)
	if err != nil {
		return err
	}
	request.ContentLength = bundle.Size()
	response, err := n.managers.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNoContent {
		return nil
	}
	words, _ := io.ReadAll(io.LimitReader(response.Body, 1024))
	kind := api.ErrorKind_ERROR_KIND_CONFLICT
	if response.StatusCode == http.StatusServiceUnavailable { // Another manager may lead.
		kind = api.ErrorKind_ERROR_KIND_UNAVAILABLE
	}
	return api.Errorf(kind, "the manager answered %s: %s", response.Status, strings.TrimSpace(string(words)))
}

// noteKept does its best: logs that are not noted are only sent again after a restart.
func (n *Node) noteKept(ctx context.Context, containers []cluster.ContainerID, size int64) {
	app := containers[0].Attempt.App
	// The wait puts the transition in the last report of a node that shuts down.
	_ = n.store.Write(store.Change{At: uptime.Now(), Unhurried: true, Transition: encode(&api.Transition{Body: &api.Transition_LogsKept_{
		LogsKept: &api.Transition_LogsKept{ApplicationId: app.String(), Containers: int32(len(containers)), SizeBytes: size},
	}})}).Wait(ctx)
	var lines []byte
	for _, id := range containers {
		lines = fmt.Appendf(lines, "\n%s", id)
	}
	if list, err := os.OpenFile(filepath.Join(n.appLogDir(app), keptName), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err == nil {
		_, _ = list.Write(lines)
		_ = list.Close()
	}
}
