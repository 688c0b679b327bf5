package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/clew/clew/api"
	model "github.com/clew/clew/internal/cluster"
)

const (
	pageRuns   = 11
	pageTarget = 200 * time.Millisecond
	// In a page's address, anyMoment and anyApp stand for one that differs at each run.
	anyMoment, anyApp = "MOMENT", "APP"
)

// runWeb times each page over HTTP, from a real manager with so many nodes and past applications.
func runWeb(nodes, pastApps int) error {
	if nodes < 10 || pastApps < 1 {
		return fmt.Errorf("%d nodes and %d applications are too few; give at least 10 and 1", nodes, pastApps)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := newLab(ctx, "none") // The log is embedded, so the lab is to start no broker.
	if err != nil {
		return err
	}
	defer l.close()
	state, err := l.writeWebHistory(ctx, nodes, pastApps)
	if err != nil {
		return err
	}
	bornMs, live := state.Cluster.GetTimestampMs(), model.Sorted(state.Containers)
	running := live[len(live)-1].Record
	pages := webPages(live[len(live)-1].App.Record.GetId(), running, bornMs)
	manager, err := l.webManager(ctx)
	if err != nil {
		return err
	}

	table := newTable("first time, and size")
	for _, page := range pages {
		var first time.Duration
		var size int64
		typical, err := median(pageRuns, func() (err error) {
			began := time.Now()
			size, err = l.fetch(ctx, "http://"+manager.addr+strings.NewReplacer(
				anyMoment, moment(bornMs+webGapMs+rand.Int64N(int64(pastApps)*webGapMs)),
				anyApp, model.AppID{Cluster: bornMs, Sequence: 1 + rand.Int32N(int32(pastApps))}.String(),
			).Replace(page.address))
			if first == 0 {
				first = time.Since(began)
			}
			return err
		})
		if err != nil {
			return err
		}
		table.row(page.name+", median", ms(typical), "200 ms", typical <= pageTarget, fmt.Sprintf("%s, %d KiB", ms(first), size>>10))
	}
	fmt.Printf("%d nodes, %d live containers, %d past applications\n", nodes, len(live), pastApps)
	return table.Flush()
}

func moment(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano) }

type webPage struct{ name, address string }

func webPages(app string, running *api.Container, bornMs int64) []webPage {
	halfway := "at=" + moment((bornMs+time.Now().UnixMilli())/2)
	return []webPage{
		{"cluster", "/cluster"},
		{"cluster, all history", "/cluster?span=all"},
		{"queues", "/cluster/scheduler"},
		{"one queue", "/cluster/scheduler?queue=root.q0"},
		{"applications", "/cluster/apps"},
		{"applications that wait", "/cluster/apps?state=waiting"},
		{"applications, rare filters", "/cluster/apps?state=failed&user=user7&tag=train"},
		{"search, common word", "/cluster/apps?q=rollup"},
		{"search, no match", "/cluster/apps?q=nowhere"},
		{"a running application", "/cluster/app/" + app},
		{"any past application", "/cluster/app/" + anyApp},
		{"a container, its node away", "/cluster/container/" + running.GetId()},
		{"nodes", "/cluster/nodes"},
		{"one rack", "/cluster/nodes?rack=/rack0"},
		{"one node", "/cluster/node/" + running.GetNodeId()},
		{"usage, a day by queue", "/cluster/usage"},
		{"usage, all by user", "/cluster/usage?span=all&by=user"},
		{"usage, all by application", "/cluster/usage?span=all&by=app"},
		{"audit trail", "/cluster/audit"},
		{"audit trail, configuration", "/cluster/audit?topic=config"},
		{"cluster at one past moment", "/cluster?" + halfway},
		{"queues at that moment", "/cluster/scheduler?" + halfway},
		{"nodes at that moment", "/cluster/nodes?" + halfway},
		{"cluster at any past moment", "/cluster?at=" + anyMoment},
	}
}

// webManager returns once the manager has built its projections from the log.
func (l *lab) webManager(ctx context.Context) (*daemon, error) {
	addr, err := freeAddress()
	if err != nil {
		return nil, err
	}
	manager := l.daemon("manager", addr, l.path("clew"), "rm", "--data", l.path("data"), "--listen", addr, "--key-file", l.path("cluster.key"), "--conf", l.path("conf"))
	progress("starting a manager at %s, which reads the whole log", addr)
	if err := manager.startReady(ctx); err != nil {
		return nil, err
	}
	c, err := l.client(manager)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	for err = awaitHistory(ctx, c); api.Retryable(err) && manager.gone() == nil; { // It may take longer than one call waits.
		err = awaitHistory(ctx, c)
	}
	return manager, err
}

func (l *lab) fetch(ctx context.Context, url string) (size int64, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+l.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		_, content, _ := strings.Cut(string(body), "<main")
		err = fmt.Errorf("%s answered %s: %.600s", url, response.Status, content)
	}
	return int64(len(body)), err
}
