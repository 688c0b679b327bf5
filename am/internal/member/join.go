package member

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
)

const (
	// JoinPath is where a member posts a Join. The master answers with the Layout once all have, or
	// after JoinWait with the status 202, and the member then posts again.
	JoinPath = "/api/gang/join"
	JoinWait = 10 * time.Second

	joinTimeout    = JoinWait + 20*time.Second
	maxLayoutBytes = 1 << 20
)

// Join says that a member is ready to start its program.
type Join struct {
	ContainerID string `json:"containerId"`
	Rank        int    `json:"rank"`
	Port        uint16 `json:"port"`
	HubPort     uint16 `json:"hubPort,omitempty"`
}

// join waits for the other members, under whichever attempt of the master.
func join(request Join) (*Layout, error) {
	task, err := am.OpenTask()
	if err != nil {
		return nil, err
	}
	defer task.Close()
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	for complained := false; ; {
		layout, err := tryJoin(task, body)
		switch {
		case layout != nil:
			return layout, nil
		case err == nil:
		case api.KindOf(err) == api.ErrorKind_ERROR_KIND_INVALID:
			return nil, err
		default:
			if !complained {
				fmt.Fprintf(os.Stderr, "clew: rank %d cannot reach its master, and goes on trying: %v\n", request.Rank, err)
			}
			complained = true
			time.Sleep(time.Second)
		}
	}
}

// tryJoin returns neither a layout nor an error while members are missing.
func tryJoin(task *am.Task, body []byte) (*Layout, error) {
	ctx, cancel := context.WithTimeout(context.Background(), joinTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, task.URL()+JoinPath, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := task.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusAccepted:
		return nil, nil
	case http.StatusOK:
		layout := &Layout{}
		if err := json.NewDecoder(io.LimitReader(response.Body, maxLayoutBytes)).Decode(layout); err != nil {
			return nil, err
		}
		return layout, nil
	}
	return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the master answers %s to a member of its gang; run the same release of clew on every node", response.Status)
}
