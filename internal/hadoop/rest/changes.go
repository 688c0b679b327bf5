package rest

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

// lifetime is YARN's only type of timeout.
const lifetime = "LIFETIME"

func answerState(x *exchange, report *api.ApplicationReport) error {
	return answerStateWith(x, http.StatusOK, report)
}

func answerStateWith(x *exchange, status int, report *api.ApplicationReport) error {
	return x.answerWith(status, "appstate", bare, func(d *document) { d.text("state", yarnview.Name(report.GetApplication().GetState())) })
}

func answerQueue(x *exchange, report *api.ApplicationReport) error {
	return x.answer("appqueue", bare, func(d *document) { d.text("queue", report.GetApplication().GetQueue()) })
}

func answerPriority(x *exchange, report *api.ApplicationReport) error {
	return x.answer("applicationpriority", bare, func(d *document) { d.int("priority", report.GetApplication().GetPriority()) })
}

func answerTimeouts(x *exchange, report *api.ApplicationReport) error {
	return x.answer("timeouts", wrapped, func(d *document) { d.timeouts(report) })
}

func answerNamedTimeout(x *exchange, report *api.ApplicationReport) error {
	if kind := x.r.PathValue("type"); !strings.EqualFold(kind, lifetime) {
		return invalidState(kind, lifetime)
	}
	return answerTimeout(x, report)
}

func answerTimeout(x *exchange, report *api.ApplicationReport) error {
	return x.answer("timeout", wrapped, func(d *document) { d.timeout(report) })
}

func (d *document) timeouts(report *api.ApplicationReport) {
	list(d, "timeout", []*api.ApplicationReport{report}, d.timeout)
}

func (d *document) timeout(report *api.ApplicationReport) {
	at, remaining := yarnview.Expiry(report)
	d.text("type", lifetime)
	d.text("expiryTime", at)
	d.long("remainingTimeInSeconds", remaining)
}

// change returns the application that the path names, and the request's body.
func (m *manager) change(x *exchange) (*api.ApplicationReport, *element, error) {
	report, err := m.report(x)
	if err != nil {
		return nil, nil, err
	}
	body, err := x.body()
	return report, body, err
}

// forbidden gives a refused change YARN's words.
func (x *exchange) forbidden(err error, act string, report *api.ApplicationReport) error {
	return instead(err, api.ErrorKind_ERROR_KIND_DENIED, refuse(http.StatusForbidden, "",
		"Unauthorized attempt to %s appid %s by remote user %s", act, report.GetApplication().GetId(), x.user))
}

func (m *manager) kill(x *exchange) error {
	report, body, err := m.change(x)
	if err != nil {
		return err
	}
	app, target := report.GetApplication(), body.get("state").word()
	if target == yarnview.Name(app.GetState()) {
		return answerState(x, report)
	} else if target != "KILLED" {
		return badRequest("Only 'KILLED' is allowed as a target state.")
	}
	done, err := adapter.Call(x.ctx, m.Client.KillApplication, &api.KillApplicationRequest{ApplicationId: app.GetId(), Reason: body.get("diagnostics").string()})
	if err != nil {
		return x.forbidden(err, "kill", report)
	}
	if report, err = m.report(x); err != nil {
		return err
	} else if done.GetAlreadyFinished() {
		return answerState(x, report)
	}
	x.w.Header().Set("Location", x.base()+clusterPrefix+"/apps/"+app.GetId()+"/state")
	return answerStateWith(x, http.StatusAccepted, report)
}

func (m *manager) move(x *exchange) error {
	report, body, err := m.change(x)
	if err != nil {
		return err
	}
	app, queue := report.GetApplication(), body.get("queue").word()
	if queue == app.GetQueue() {
		return answerQueue(x, report)
	} else if queue == "" {
		return badRequest(`the body names no queue; send {"queue": "NAME"}`)
	}
	_, err = adapter.Call(x.ctx, m.Client.MoveApplication, &api.MoveApplicationRequest{ApplicationId: app.GetId(), Queue: queue})
	if cluster.Finished(app) {
		err = instead(err, api.ErrorKind_ERROR_KIND_CONFLICT, refuse(http.StatusBadRequest, "", "App in %s state cannot be moved.", yarnview.Name(app.GetState())))
	}
	if err != nil {
		return x.forbidden(err, "move", report)
	}
	return m.about(answerQueue)(x)
}

func (m *manager) setPriority(x *exchange) error {
	report, body, err := m.change(x)
	if err != nil {
		return err
	}
	var v values
	given := body.get("priority")
	priority := int32(v.number(given, 32))
	if given == nil {
		return badRequest(`the body has no priority; send {"priority": NUMBER}`)
	} else if v.err != nil {
		return v.err
	}
	return m.update(x, report, &api.UpdateApplicationRequest{Priority: &priority}, "change priority of", answerPriority)
}

func (m *manager) setTimeout(x *exchange) error {
	report, body, err := m.change(x)
	if err != nil {
		return err
	}
	timeout := cmp.Or(body.get("timeout"), body) // In XML it is the root.
	given := timeout.get("expiryTime").word()
	if timeout.get("type").word() != lifetime || given == "" {
		return refuse(http.StatusBadRequest, "", "Timeout type or ExpiryTime is null.")
	}
	expiry, err := time.Parse("2006-01-02T15:04:05Z0700", given)
	if err != nil {
		expiry, err = time.Parse(time.RFC3339, given)
	}
	if err != nil {
		return badRequest("expiryTime %.100q is not a time such as 2030-12-25T23:56:23.000+0000", given)
	}
	request := &api.UpdateApplicationRequest{DeadlineMs: new(expiry.UnixMilli())}
	if request.GetDeadlineMs() <= report.GetNowMs() {
		return badRequest("expiryTime %s has passed; give a later one, or kill the application", given)
	}
	return m.update(x, report, request, "change timeout of", answerTimeout)
}

// update answers with what holds afterwards. As in YARN, a finished application stays as it is, with no error.
func (m *manager) update(x *exchange, report *api.ApplicationReport, request *api.UpdateApplicationRequest, act string,
	answer func(*exchange, *api.ApplicationReport) error,
) error {
	request.ApplicationId = report.GetApplication().GetId()
	_, refused := adapter.Call(x.ctx, m.Client.UpdateApplication, request)
	if refused != nil && api.KindOf(refused) != api.ErrorKind_ERROR_KIND_CONFLICT {
		return x.forbidden(refused, act, report)
	}
	report, err := m.report(x)
	if err != nil {
		return err
	} else if refused != nil && !cluster.Finished(report.GetApplication()) {
		return refused
	}
	return answer(x, report)
}
