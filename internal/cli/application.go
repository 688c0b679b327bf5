package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/yarnview"
	"github.com/clew/clew/internal/text"
)

type applicationCommand struct {
	*cobra.Command
	manager                                 *client.Client
	states, types, tags, kill               []string
	status, move, queue, appID, changeQueue string
	priority                                int32
	lifetimeSeconds                         int64
	json                                    *bool
	pagesURL                                string // Once it has been needed.
}

func newApplicationCommand() *cobra.Command {
	a := &applicationCommand{Command: &cobra.Command{
		Use:     "application",
		Aliases: []string{"app"},
		Short:   "List, inspect, kill, move and update applications",
		Example: `  clew application -list -appStates FAILED,KILLED
  clew application -status application_1410901177871_0001
  clew application -movetoqueue application_1410901177871_0001 -queue etl
  clew application -appId application_1410901177871_0001 -updateLifetime 7200`,
		Args: noArguments,
	}}
	flags := a.Flags()
	flags.Bool("list", false, "list applications: the unfinished ones, unless -appStates is given")
	flags.StringSliceVar(&a.states, "appStates", nil, "list those in these `STATES`, or ALL")
	flags.StringSliceVar(&a.types, "appTypes", nil, "list those of these `TYPES`")
	flags.StringSliceVar(&a.tags, "appTags", nil, "list those with one of these `TAGS`")
	flags.StringVar(&a.status, "status", "", "report on the application with this `ID`")
	flags.StringSliceVar(&a.kill, "kill", nil, "kill the applications with these `IDS`")
	flags.StringVar(&a.move, "movetoqueue", "", "move the application with this `ID` to -queue")
	flags.StringVar(&a.queue, "queue", "", "the `QUEUE` for -movetoqueue")
	flags.StringVar(&a.appID, "appId", "", "the `ID` for -changeQueue, -updatePriority or -updateLifetime")
	flags.StringVar(&a.changeQueue, "changeQueue", "", "move it to this `QUEUE`")
	flags.Int32Var(&a.priority, "updatePriority", 0, "give it this `PRIORITY`")
	flags.Int64Var(&a.lifetimeSeconds, "updateLifetime", 0, "let it live this many `SECONDS` from now")
	lackOptions(a.Command, noServices, "launch", "save", "start", "stop", "destroy", "flex", "component", "components", "instances",
		"upgrade", "initiate", "express", "finalize", "autoFinalize", "cancel", "decommission", "enableFastLaunch")
	lackOptions(a.Command, noFederation, "clusterId")
	markYarnOptions(a.Command)
	a.json = addJSONFlag(a.Command)
	connection := addConnectionFlags(a.Command)
	connection.completeFrom(recentApplications, "status", "kill", "movetoqueue", "appId")
	connection.completeFrom(queuePaths, "queue", "changeQueue")
	completeWords(a.Command, append([]string{"ALL"}, yarnview.AppStates...), "appStates")
	a.RunE = func(command *cobra.Command, _ []string) error {
		action, err := chosenAction(command, "list", "status", "kill", "movetoqueue", "changeQueue", "updatePriority", "updateLifetime")
		if err != nil {
			return err
		}
		if err := onlyWith(command, action, map[string][]string{
			"appStates": {"list"}, "appTypes": {"list"}, "appTags": {"list"}, "json": {"list", "status"},
			"queue": {"movetoqueue"}, "appId": {"changeQueue", "updatePriority", "updateLifetime"},
		}); err != nil {
			return err
		}
		return connection.with(func(manager *client.Client) error {
			a.manager = manager
			return map[string]func() error{
				"list": a.list, "status": a.report, "kill": a.killAll, "movetoqueue": a.moveToQueue, "changeQueue": a.moveToQueue,
				"updatePriority": a.updatePriority, "updateLifetime": a.updateLifetime,
			}[action]()
		})
	}
	return a.Command
}

func (a *applicationCommand) list() error {
	a.types, a.tags = withoutBlanks(a.types), withoutBlanks(a.tags)
	if len(withoutBlanks(a.states)) == 0 {
		a.states = []string{"SUBMITTED", "ACCEPTED", "RUNNING"}
	}
	states, err := yarnStates("application", a.states, yarnview.AppStates)
	if err != nil {
		return err
	}
	request := &api.ListApplicationsRequest{Tags: a.tags, PageSize: 1000}
	for _, name := range a.types {
		request.Types = append(request.Types, strings.ToUpper(name))
	}
	for _, name := range states {
		if state := yarnview.AppState(name); state != api.ApplicationState_APPLICATION_STATE_UNSPECIFIED {
			request.States = append(request.States, state)
		}
	}
	// The count comes first, so the rows are kept until it is known.
	var rows []string
	var reports []*api.ApplicationReport
	if len(request.States) > 0 {
		for report, err := range a.manager.Applications(a.Context(), request) {
			switch {
			case err != nil:
				return err
			case *a.json:
				reports = append(reports, report)
			default:
				url, err := a.trackingURL(report.GetApplication())
				if err != nil {
					return err
				}
				rows = append(rows, render.ApplicationRow(report, url))
			}
		}
	}
	if *a.json {
		return render.JSONList(a.OutOrStdout(), reports)
	}
	return write(a.Command, render.ApplicationListHead(request.Types, states, a.tags, len(rows))+strings.Join(rows, ""))
}

// trackingURL is the master's own. For an application whose master gave no verdict, YARN has its own page.
func (a *applicationCommand) trackingURL(app *api.Application) (url string, err error) {
	if !asYarn(a.Command) || !cluster.Finished(app) || app.GetState() == api.ApplicationState_APPLICATION_STATE_FINISHED {
		return cmp.Or(yarnview.LastAttempt(app).GetTrackingUrl(), "N/A"), nil
	}
	if a.pagesURL == "" {
		a.pagesURL, err = pagesURL(a.Context(), a.manager)
	}
	return yarnview.AppPage(a.pagesURL, app.GetId()), err
}

func (a *applicationCommand) get(id string) (*api.ApplicationReport, error) {
	if id == "" {
		return nil, misuse(errors.New("name the application, as in -appId application_1410901177871_0001"))
	}
	return getApplication(a.Context(), a.manager, id)
}

// unfinished reports whether an application can still be changed. As in YARN, one that cannot is no error.
func (a *applicationCommand) unfinished(id string) (bool, error) {
	report, err := a.get(id)
	if err != nil {
		return false, err
	}
	if cluster.Finished(report.GetApplication()) {
		return false, a.say("Application %s has already finished ", id)
	}
	return true, nil
}

func (a *applicationCommand) say(format string, args ...any) error {
	return write(a.Command, text.Lines(fmt.Sprintf(format, args...))+"\n")
}

func (a *applicationCommand) report() error {
	report, err := a.get(a.status)
	if err != nil {
		return ifMissing(err, "Application with id '%s' doesn't exist in RM or Timeline Server.", a.status)
	}
	if *a.json {
		return render.JSON(a.OutOrStdout(), report)
	}
	url, err := a.trackingURL(report.GetApplication())
	if err != nil {
		return err
	}
	return write(a.Command, render.ApplicationStatus(report, url))
}

func (a *applicationCommand) killAll() error {
	if len(a.kill) == 0 {
		a.kill = []string{""}
	}
	if bad := slices.IndexFunc(a.kill, func(id string) bool { return checkApplicationID(id) != nil }); bad >= 0 {
		return checkApplicationID(a.kill[bad])
	}
	var failures, unknown error
	found := 0
	for _, id := range a.kill {
		response, err := a.manager.KillApplication(a.Context(), &api.KillApplicationRequest{ApplicationId: id})
		switch {
		case api.Retryable(err):
			return errors.Join(failures, err)
		case api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND && asYarn(a.Command):
			unknown, found = errors.Join(unknown, err), found-1
			err = a.say("Application with id '%s' doesn't exist in RM.", id)
		case err != nil:
		case response.GetAlreadyFinished():
			err = a.say("Application %s has already finished ", id)
		default:
			err = a.say("Killing application %s", id)
		}
		failures, found = errors.Join(failures, err), found+1
	}
	if found == 0 { // YARN is content if it knew any of them.
		return misuse(unknown)
	}
	return failures
}

func (a *applicationCommand) moveToQueue() error {
	id, queue := cmp.Or(a.move, a.appID), cmp.Or(a.queue, a.changeQueue)
	if queue == "" {
		return misuse(errors.New("name the queue, as in -movetoqueue ID -queue etl"))
	}
	if ok, err := a.unfinished(id); !ok {
		return err
	}
	moving := fmt.Sprintf("Moving application %s to queue %s", id, queue)
	if _, err := a.manager.MoveApplication(a.Context(), &api.MoveApplicationRequest{ApplicationId: id, Queue: queue}); err != nil {
		return &yarnAnswer{error: err, status: yarnThrew, stdout: moving}
	}
	return a.say("%s\nSuccessfully completed move.", moving)
}

func (a *applicationCommand) updatePriority() error {
	if ok, err := a.unfinished(a.appID); !ok {
		return err
	}
	response, err := a.manager.UpdateApplication(a.Context(), &api.UpdateApplicationRequest{ApplicationId: a.appID, Priority: &a.priority})
	if err != nil {
		return err
	}
	if response.GetPriority() != a.priority {
		warn(a.Command, "the priority is %d, not %d; see yarn.cluster.max-application-priority", response.GetPriority(), a.priority)
		return a.say("Updating priority of an application %[1]s\nUpdated priority of an application  %[1]s to cluster max priority"+
			" OR keeping old priority as application is in final states", a.appID)
	}
	return a.say("Updating priority of an application %[1]s\nSuccessfully updated the application %[1]s with priority '%d'", a.appID, a.priority)
}

func (a *applicationCommand) updateLifetime() error {
	if a.lifetimeSeconds <= 0 || a.lifetimeSeconds > math.MaxInt32 {
		return fmt.Errorf("-updateLifetime %d is out of range; give 1 to %d seconds", a.lifetimeSeconds, math.MaxInt32)
	}
	if ok, err := a.unfinished(a.appID); !ok {
		return err
	}
	lifetimeMs := 1000 * a.lifetimeSeconds
	response, err := a.manager.UpdateApplication(a.Context(), &api.UpdateApplicationRequest{ApplicationId: a.appID, LifetimeMs: &lifetimeMs})
	if err != nil {
		return err
	}
	return a.say("Updating timeout for given timeoutType: LIFETIME of an application %[1]s\n"+
		"Successfully updated LIFETIME of an application %[1]s. New expiry time is %s", a.appID, render.YarnTime(response.GetDeadlineMs()))
}
