package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// callREST calls YARN's REST API, which clew serves too. The request and the answer are each optional.
func callREST(ctx context.Context, address, method, path string, request, answer any) error {
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return err
		}
	}
	call, err := http.NewRequestWithContext(ctx, method, "http://"+address+"/ws/v1/cluster"+path+"?user.name=bench", &body)
	if err != nil {
		return err
	}
	call.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(call)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	switch {
	case err == nil && response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s answered %s: %s", path, response.Status, content)
	case err == nil && answer != nil:
		return json.Unmarshal(content, answer)
	}
	return err
}

// submitByREST submits an application whose master is a shell command, with one attempt.
func submitByREST(ctx context.Context, address, command string) error {
	// YARN's port answers before its store has started, and an application that it takes then is never saved.
	var listed struct{ Nodes struct{ Node []struct{} } }
	if err := callREST(ctx, address, http.MethodGet, "/nodes", nil, &listed); err != nil || len(listed.Nodes.Node) == 0 {
		return errors.Join(errors.New("the manager has no node yet"), err)
	}
	var issued struct {
		ID string `json:"application-id"`
	}
	if err := callREST(ctx, address, http.MethodPost, "/apps/new-application", nil, &issued); err != nil {
		return err
	}
	type object = map[string]any
	return callREST(ctx, address, http.MethodPost, "/apps", object{"application-id": issued.ID, "max-app-attempts": 1,
		"resource": object{"memory": slotMB, "vCores": 1}, "am-container-spec": object{"commands": object{"command": command}}}, nil)
}

type restApplication struct{ StartedTime, FinishedTime int64 }

func (a restApplication) finished() bool { return a.FinishedTime != 0 }

func (c *contender) applications(ctx context.Context) ([]restApplication, error) {
	var answer struct {
		Apps struct{ App []restApplication }
	}
	err := callREST(ctx, c.site.WebAddress(), http.MethodGet, "/apps", nil, &answer)
	return answer.Apps.App, err
}

// medianElapsed is the time from submission to finish as the manager saw it, which leaves out the client's own start.
func (c *contender) medianElapsed(ctx context.Context) (time.Duration, error) {
	apps, err := c.applications(ctx)
	var times []time.Duration
	for _, app := range apps {
		if app.finished() {
			times = append(times, time.Duration(app.FinishedTime-app.StartedTime)*time.Millisecond)
		}
	}
	if len(times) == 0 {
		return 0, errors.Join(err, errors.New("the manager lists no finished application"))
	}
	return middle(times), nil
}
