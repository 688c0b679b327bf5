package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/watch"
	"github.com/clew/clew/internal/text"
)

const (
	enterScreen, leaveScreen    = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
	home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	reverse, plain              = "\x1b[7m", "\x1b[0m"
	controlC                    = 3
)

type topCommand struct {
	*cobra.Command
	manager              *client.Client
	queues, users, types []string
	rows, columns, delay int
	order                render.TopOrder
}

func newTopCommand() *cobra.Command {
	t := &topCommand{Command: &cobra.Command{
		Use:   "top",
		Short: "Watch the cluster and its unfinished applications",
		Long: "Shows the cluster and its unfinished applications, and refreshes them. Keys: q quits, s sorts by the next\n" +
			"column, and r reverses. Where standard output is not a terminal, it prints one screen and exits.",
		Example: "  clew top\n  clew top -queues etl,reports -delay 10\n  clew top -users ada | head -20",
		Args:    noArguments,
	}}
	flags := t.Flags()
	flags.StringSliceVar(&t.queues, "queues", nil, "only these `QUEUES`, and those below them")
	flags.StringSliceVar(&t.users, "users", nil, "only the applications of these `USERS`")
	flags.StringSliceVar(&t.types, "types", nil, "only the applications of these `TYPES`")
	flags.IntVar(&t.delay, "delay", 3, "refresh after this many `SECONDS`")
	flags.IntVar(&t.rows, "rows", 0, "the screen has `N` rows (default: as the terminal says)")
	flags.IntVar(&t.columns, "cols", 0, "the screen has `N` columns (default: as the terminal says)")
	markYarnOptions(t.Command)
	asJSON, connection := addJSONFlag(t.Command), addConnectionFlags(t.Command)
	connection.completeFrom(queuePaths, "queues")
	t.RunE = func(command *cobra.Command, _ []string) error {
		if t.delay < 1 || t.delay > 86_400 || t.rows < 0 || t.columns < 0 {
			return errors.New("-delay takes 1 to 86400 seconds, and -rows and -cols a number above 0")
		}
		return connection.with(func(manager *client.Client) error {
			t.manager = manager
			top, err := t.fetch(command.Context())
			switch {
			case err != nil:
				return err
			case *asJSON:
				return top.JSON(command.OutOrStdout())
			case watch.Columns(command.OutOrStdout()) == 0:
				return write(command, strings.Join(top.Lines(t.order, t.rows, t.columns), "\n")+"\n")
			}
			return t.watch(top)
		})
	}
	return t.Command
}

func (t *topCommand) fetch(ctx context.Context) (*render.Top, error) {
	overview, err := t.manager.GetCluster(ctx, &api.GetClusterRequest{})
	if err != nil {
		return nil, err
	}
	top := &render.Top{Cluster: overview}
	request := &api.ListApplicationsRequest{Users: t.users, Types: t.types, ChildQueues: true, PageSize: 1000,
		States: []api.ApplicationState{api.ApplicationState_APPLICATION_STATE_ACCEPTED, api.ApplicationState_APPLICATION_STATE_RUNNING}}
	for _, name := range t.queues {
		described, err := t.manager.DescribeQueues(ctx, &api.DescribeQueuesRequest{Queue: name})
		if err != nil {
			return nil, err
		}
		queue := described.GetQueues()[0]
		top.Queues, request.Queues = append(top.Queues, queue), append(request.Queues, queue.GetPath())
	}
	for report, err := range t.manager.Applications(ctx, request) {
		if err != nil {
			return nil, err
		}
		top.Applications = append(top.Applications, report)
	}
	return top, nil
}

// watch keeps the last screen while the manager is away, and says so.
func (t *topCommand) watch(top *render.Top) error {
	ctx, stop := untilSignal(t.Context(), true)
	defer stop()
	if state, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil { // Otherwise keys do nothing, and Ctrl-C quits.
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), state) }()
	}
	if err := write(t.Command, enterScreen); err != nil {
		return err
	}
	defer func() { _ = write(t.Command, leaveScreen) }()
	keys, trouble := readKeys(ctx, stop), ""
	refresh := time.NewTicker(time.Duration(t.delay) * time.Second)
	defer refresh.Stop()
	for {
		if err := t.draw(top, trouble); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case key := <-keys:
			t.order = t.order.After(key)
		case <-refresh.C:
			if fresh, err := t.fetch(ctx); err == nil {
				top, trouble = fresh, ""
			} else if ctx.Err() == nil && !api.Retryable(err) {
				return err
			} else {
				trouble = text.Line(fmt.Sprint("This is out of date: ", err))
			}
		}
	}
}

// readKeys calls quit itself, so that q also ends a call that hangs.
func readKeys(ctx context.Context, quit func()) <-chan byte {
	keys := make(chan byte, 16)
	go func() {
		for key := make([]byte, 1); ctx.Err() == nil; {
			if _, err := os.Stdin.Read(key); err != nil {
				return
			}
			if key[0] == 'q' || key[0] == controlC {
				quit()
			}
			select {
			case keys <- key[0]:
			default:
			}
		}
	}()
	return keys
}

func (t *topCommand) draw(top *render.Top, trouble string) error {
	columns, rows, _ := term.GetSize(int(t.OutOrStdout().(*os.File).Fd()))
	columns, rows = cmp.Or(t.columns, columns, 80), cmp.Or(t.rows, rows, 24)
	lines := top.Lines(t.order, rows, columns)
	if len(lines) > render.TopTitleLine {
		lines[render.TopTitleLine-1] = render.Fit(cmp.Or(trouble, "Sorted by "+t.order.String()+". s: next column, r: reverse, q: quit"), columns)
		lines[render.TopTitleLine] = reverse + lines[render.TopTitleLine] + plain
	}
	return write(t.Command, home+clearLine+strings.Join(lines, "\r\n"+clearLine)+clearBelow)
}
