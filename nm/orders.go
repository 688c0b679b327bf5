package nm

import (
	"errors"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// refusalMemory is how long the node remembers what has no token to date it: a
// closed application, or a master that it could not launch.
const refusalMemory = 24 * time.Hour

// obey carries out an order. Taking one twice does no harm.
func (n *Node) obey(order *api.Order) {
	var err error
	switch body := order.GetBody().(type) {
	case *api.Order_Launch_:
		err = n.launchMaster(body.Launch)
	case *api.Order_Halt_:
		err = n.halt(body.Halt)
	case *api.Order_Clean_:
		var id cluster.AppID
		if id, err = cluster.ParseAppID(body.Clean.GetApplicationId()); err == nil {
			n.mu.Lock()
			n.closeApplication(id, true)
			n.mu.Unlock()
		}
	default:
		err = errors.New("it is of a kind that needs a newer clew on this node")
	}
	if err != nil && n.ctx.Err() == nil {
		n.options.Logger.Error("cannot carry out an order", "order", order.GetNumber(), "error", err)
	}
}

func (n *Node) launchMaster(order *api.Order_Launch) error {
	id, err := cluster.ParseContainerID(order.GetContainerId())
	if err != nil {
		return err
	}
	if _, err = n.accept(launchRequest{id: id, token: order.GetToken(), spec: order.GetSpec(), master: order}); err == nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	exit := &api.Exit{Reason: api.ExitReason_EXIT_REASON_LAUNCH_FAILED, Diagnostics: err.Error()}
	return n.endUnlaunched(id, exit, time.Now().Add(refusalMemory))
}

func (n *Node) halt(order *api.Order_Halt) error {
	id, err := cluster.ParseContainerID(order.GetContainerId())
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if c := n.containers[id]; c != nil {
		n.stop(c, order.GetStop())
		return nil
	}
	return n.endUnlaunched(id, stoppedExit(order.GetStop()), time.UnixMilli(order.GetExpiresMs()))
}

// endUnlaunched reports the end of a container that the node has never accepted,
// and bars its launch until expires. One that it knows has its own report.
func (n *Node) endUnlaunched(id cluster.ContainerID, exit *api.Exit, expires time.Time) error {
	known, err := n.lookUp(id)
	if known != nil || err != nil {
		return err
	}
	c := newContainer(id, record{ExpiresMs: expires.UnixMilli(), Unlaunched: true})
	n.containers[id] = c
	n.endNow(c, exit)
	return nil
}
