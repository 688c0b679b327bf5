package sim

// sight is something that a run may exercise. Kinds of event, and reasons for a stop, are sights too.
type sight string

const (
	lostMessage      sight = "fault: message lost"
	lateMessage      sight = "fault: message late"
	repeatedMessage  sight = "fault: message repeated"
	managerCrash     sight = "fault: manager killed"
	managerPause     sight = "fault: manager paused"
	managerCutOff    sight = "fault: manager cut off"
	clockStep        sight = "fault: clock stepped"
	logOutage        sight = "fault: log away"
	foreignRecord    sight = "fault: foreign record"
	nodeManagerCrash sight = "fault: node manager killed"
	nodeManagerPause sight = "fault: node manager paused"
	nodeCutOff       sight = "fault: node cut off"
	nodeReboot       sight = "fault: node without power"
	nodeWipe         sight = "fault: node wiped"
	nodeShutdown     sight = "fault: node shut down"
	masterFault      sight = "fault: master killed or hung"
	handover         sight = "fault: handover"
	exclusion        sight = "fault: node excluded"
	resizing         sight = "fault: node shrunk"
	illness          sight = "fault: node unhealthy"

	takeover               sight = "takeover by another manager"
	lostRace               sight = "race for a slot lost"
	repeatedCommit         sight = "commit in the log twice"
	startFromSnapshot      sight = "start from a snapshot"
	refusedForNow          sight = "call refused during a stall or after a pause"
	lostNode               sight = "node lost by silence"
	disowning              sight = "container disowned on its node's return"
	adoption               sight = "container adopted"
	exitWithoutNodeManager sight = "exit with no node manager"
	repeatedLaunch         sight = "launch repeated"
	barredLaunch           sight = "launch barred by a stop"
	failedMaster           sight = "attempt failed"
	silentMaster           sight = "master given up for silence"
	inheritance            sight = "container inherited"
	datedExit              sight = "bill held against a true exit"
	comparison             sight = "state held against the log"
	replacedLeaderCalled   sight = "call to a leader that has been replaced"
	outdatedRegistration   sight = "registration outdated"
	wholeGang              sight = "gang granted"
	rebuild                sight = "projections rebuilt"
)

// required must each happen in the ordinary test's seeds, or it would prove less than it claims.
var required = []sight{
	lostMessage, lateMessage, repeatedMessage, managerCrash, managerPause, managerCutOff, clockStep, logOutage, foreignRecord,
	nodeManagerCrash, nodeManagerPause, nodeCutOff, nodeReboot, nodeWipe, nodeShutdown, masterFault,
	takeover, lostRace, repeatedCommit, startFromSnapshot, refusedForNow, lostNode, disowning, adoption, exitWithoutNodeManager,
	repeatedLaunch, barredLaunch, failedMaster, silentMaster, inheritance, datedExit, comparison, rebuild, wholeGang,
	replacedLeaderCalled, outdatedRegistration, "leader_resigned", "node_health_changed", "node_decommissioning", "node_recommissioned", "node_resources_updated",
	"EXIT_REASON_PREEMPTED", "EXIT_REASON_EXPIRED", "EXIT_REASON_RELEASED", "EXIT_REASON_ATTEMPT_ENDED", "EXIT_REASON_APPLICATION_ENDED",
}

func (w *world) saw(s sight) { w.seen[s]++ }
