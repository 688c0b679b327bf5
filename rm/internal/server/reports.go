package server

import (
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
)

// complete adds to a report what the application's record does not hold.
func (s *Server) complete(term *leader.Term, id cluster.AppID, report *api.ApplicationReport) {
	app, board, config := report.GetApplication(), term.Board, term.Config()
	if attempts := app.GetAttempts(); len(attempts) > 0 {
		s.Projections.View(func(state *cluster.State) {
			if node := state.Nodes[cluster.NodeID(attempts[len(attempts)-1].GetMasterNodeId())]; node != nil {
				report.MasterNodeUrl = node.Record.GetSpec().GetUrl()
			}
		})
	}
	if report.GetLogAggregation() != api.LogAggregation_LOG_AGGREGATION_SUCCEEDED &&
		strings.EqualFold(strings.TrimSpace(config.GetSettings()["yarn.log-aggregation-enable"]), "false") {
		report.LogAggregation = api.LogAggregation_LOG_AGGREGATION_DISABLED
	}
	if cluster.Finished(app) {
		report.Progress = 1
		return
	}
	report.Progress = board.Progress(id)
	if report.Wait = board.Wait(id); report.GetWait() != nil {
		report.Diagnostics = explain.Wait(report.GetWait())
	}
	kept := board.Reserved(id)
	report.Reserved, report.ReservedContainers = kept.GetReserved(), kept.GetReservedContainers()
	report.QueueShare = shareOf(config, report.GetAllocated(), board.Queue(app.GetQueue()).GetGuaranteed())
	report.ClusterShare = shareOf(config, report.GetAllocated(), board.Queue("root").GetGuaranteed())
}

// shareOf goes by the counted resource in which the share is largest.
func shareOf(config *api.Config, part, whole *api.Resource) (share float64) {
	consider := func(part, whole int64) {
		if whole > 0 {
			share = max(share, float64(part)/float64(whole))
		}
	}
	if consider(part.GetMemoryMb(), whole.GetMemoryMb()); !config.GetMemoryOnly() {
		consider(part.GetVcores(), whole.GetVcores())
		for name, amount := range part.GetNamed() {
			consider(amount, whole.GetNamed()[name])
		}
	}
	return share
}

func addRights(config *api.Config, report *api.ApplicationReport, user core.User) {
	report.MayView, report.MayModify = core.MayView(config, report.GetApplication(), user), core.MayModify(config, report.GetApplication(), user)
}

// addSession gives a caller who may view an application what its current master has, and its owner what an
// unmanaged master needs.
func (s *Server) addSession(v viewing, response *api.GetApplicationResponse) {
	s.Projections.View(func(state *cluster.State) {
		app := state.Apps[v.id]
		if app == nil || app.Session == nil || app.Finished() {
			return
		}
		response.Blacklist = app.Session.GetBlacklist() // It is replaced, never changed.
		if v.user == app.Record.GetUser() && app.Record.GetSubmission().GetUnmanaged() {
			response.MasterToken = core.MasterToken(s.Guard.Current(), app.AttemptID())
		}
	})
}
