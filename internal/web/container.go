package web

import (
	"context"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
)

// nodePatience is how long a page waits for a container's node, before it leaves the log to its script.
const nodePatience = 2 * time.Second

type containerPage struct {
	*visit
	Container *api.Container
	AppID     string
	NowMs     int64
	Log       *logView
}

func (v *visit) container() (*api.Container, error) {
	found, err := adapter.Call(v.ctx, v.Operator.GetContainer, &api.GetContainerRequest{ContainerId: v.r.PathValue("id")})
	return found.GetContainer(), err
}

func showContainer(v *visit) error {
	v.Section = appsPath
	container, err := v.container()
	if err != nil {
		return err
	}
	id, err := cluster.ParseContainerID(container.GetId())
	if err != nil {
		return err
	}
	if v.Title = container.GetId(); container.GetEndedMs() == 0 {
		v.RefreshMs = liveMs
	}
	ctx, cancel := context.WithTimeout(v.ctx, nodePatience)
	defer cancel()
	// Without a list there are still the two usual files, and reading one says what is wrong.
	listed, _ := adapter.Call(ctx, v.Operator.ListLogs, &api.ListLogsRequest{ContainerId: container.GetId()})
	log := v.logOf(container, listed.GetFiles())
	if log.Tall = true; !v.refreshing() {
		log.logPiece = v.readPiece(ctx, container, log.File, log.Next)
	}
	return v.show("container", containerPage{v, container, id.Attempt.App.String(), time.Now().UnixMilli(), log})
}

// findLogs serves YARN's address of a container's logs: CONTAINER, then perhaps /USER, then perhaps /FILE.
func findLogs(v *visit) error {
	parts := append(strings.Split(v.r.PathValue("rest"), "/"), "", "")
	if _, err := cluster.ParseContainerID(parts[0]); err != nil {
		return err
	}
	return v.redirect(link(containerLink(parts[0]), "file", parts[2]))
}
