package whatif

import (
	"fmt"
	"math"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// workload is what was asked of the cluster in a period, without what the scheduler made of it.
// Replays only read it.
type workload struct {
	start          *cluster.State
	startMs, endMs int64
	// calendar is what happens at a fixed time, whatever the scheduler does.
	calendar []entry
	jobs     map[cluster.AppID]*job
	// stopMs is how long nodes took, on average, to stop a container.
	stopMs    int64
	peakNodes int
	// usualNode is the commonest kind of node.
	usualNode *api.NodeSpec
	recorded  tally
}

// entry is a recorded request of a user, a node or a new leader.
type entry struct {
	atMs  int64
	turn  turn
	event *api.Event
	// config is the one that a refresh or a new leader brought.
	config *api.Config
}

// turn is a place in the log. It orders what happens in the same millisecond.
type turn struct {
	event int
	// round is shared by requests between which the scheduler did not run.
	round int
}

// lastTurn is for what the record does not hold.
var lastTurn = turn{event: math.MaxInt, round: -1}

// lag is the time from a cause to its effect, and the effect's turn.
type lag struct {
	ms   int64
	turn turn
}

// job is how one application behaved. All its masters follow one script.
type job struct {
	label  string
	script []step
	lives  []*life // One for each attempt.
	// exit is from the master's unregistering to the end of its container.
	exit *lag
	// open is set if it had not finished when the period ended.
	open bool
	// failed is set if it ran out of attempts, and killed if a user or its lifetime ended it.
	failed, killed bool

	// What an application from before the period began it with.
	waiting []*work
	running map[cluster.ContainerID]*work
}

// life is the time of one master, from its grant.
type life struct {
	register *lag
	// crash is set if it failed before it registered.
	crash *lag
	// survivedMs is just over how long it lasted, until it was lost or its script ended.
	survivedMs int64
	stop       *lag
}

// reaction is something that a master did, some time after what it waited for.
type reaction struct {
	lag
	attempt int // An index into lives.
}

// step is done after the step before it, and its lag after both the master's registration and the
// end of as much work as had ended in the record. A count, and not the name of one container, keeps
// "when all have ended" true when they end in another order.
type step struct {
	reaction
	ended int

	// One of these four says what is done.
	ask       *api.Ask // With a place, its count is a difference.
	blacklist *api.BlacklistChanged
	finish    bool
	crash     bool

	// An ask without a place adds work, or withdraws it.
	added, withdrawn []*work
}

// work is what one container was asked for. It has a run for each grant that it took.
type work struct {
	serial int
	kind   kind
	// length is that of the run that was not cut short. Without one, the work lasts until it is stopped.
	length *lag
	runs   []*run
	// retries has an entry for each time that the work, or the ask for it, was lost.
	retries   []retry
	withdrawn bool
	// lifelong is set if it still ran when its master unregistered, as an executor does.
	lifelong bool
}

type retry struct {
	reaction
	ask *api.Ask // Nil if the record ends before the master asks again.
}

// run is the time of one container, from its grant.
type run struct {
	granted turn
	launch  *lag
	release *lag
	// survivedMs is just over how long it lasted, if it was cut short.
	survivedMs int64
	// lostWith is set if it ended with its node, which may have been dead for most of that time.
	lostWith string
	// stop is from the manager's order, or the loss of its gang, to its end.
	stop *lag
	// exited is set if it ended by itself after that.
	exited bool
}

// kind names a demand in a way that does not depend on a configuration's list of resources.
type kind struct {
	priority                    int32
	requestID, memoryMb, vcores int64
	named                       string
}

func kindOf(priority int32, requestID int64, size *api.Resource) kind {
	k := kind{priority: priority, requestID: requestID, memoryMb: size.GetMemoryMb(), vcores: size.GetVcores()}
	if len(size.GetNamed()) > 0 {
		k.named = fmt.Sprint(size.GetNamed()) // Sprint sorts a map.
	}
	return k
}

func kindOfAsk(ask *api.Ask) kind {
	return kindOf(ask.GetPriority(), ask.GetRequestId(), ask.GetResource())
}

func kindOfDemand(key *api.DemandKey) kind {
	return kindOf(key.GetPriority(), key.GetRequestId(), key.GetRequested())
}

// askOf returns the ask that a demand stands for.
func askOf(key *api.DemandKey, label string, strict, gang bool) *api.Ask {
	return &api.Ask{Priority: key.GetPriority(), RequestId: key.GetRequestId(), Resource: key.GetRequested(), Label: label, Strict: strict, Gang: gang}
}

// cutShort reports whether the cluster, and not the work or its master, ended a container.
func cutShort(reason api.ExitReason) bool {
	return reason == api.ExitReason_EXIT_REASON_PREEMPTED || reason == api.ExitReason_EXIT_REASON_NODE_LOST || orphaned(reason)
}

// orphaned reports whether a container is stopped because nobody looks after it any more.
func orphaned(reason api.ExitReason) bool {
	return reason == api.ExitReason_EXIT_REASON_ATTEMPT_ENDED || reason == api.ExitReason_EXIT_REASON_APPLICATION_ENDED
}

// registered reports whether an application has a master that may call.
func registered(app *cluster.App) bool {
	return app.Session != nil && app.Attempt().GetState() == api.AttemptState_ATTEMPT_STATE_RUNNING && app.Attempt().GetMasterExit() == nil
}

// The ids in a log that Apply has taken are well formed.

func appID(text string) cluster.AppID {
	id, _ := cluster.ParseAppID(text)
	return id
}

func appOfAttempt(text string) cluster.AppID {
	id, _ := cluster.ParseAttemptID(text)
	return id.App
}

func containerID(text string) cluster.ContainerID {
	id, _ := cluster.ParseContainerID(text)
	return id
}
