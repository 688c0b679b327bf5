package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clew/clew/api"
)

// maxBatches bounds what a demand remembers of when its containers were asked for. Past it, later
// asks count from the time of the newest batch.
const maxBatches = 64

func (s *State) changeAsk(app *App, at int64, e *api.AskChanged) error {
	if app.Finished() {
		return errors.New("the application has finished")
	}
	ask := e.GetAsk()
	if ask.GetGang() && !s.AllowsGangs() {
		return fmt.Errorf("a gang needs feature level %d, and the log is at %d", GangLevel, s.Cluster.GetFeatureLevel())
	}
	key := &api.DemandKey{Priority: ask.GetPriority(), RequestId: ask.GetRequestId(), Requested: ask.GetResource()}
	return s.setAsk(app, at, key, e.GetGranted(), ask)
}

func (s *State) setAsk(app *App, at int64, keyRecord *api.DemandKey, granted *api.Resource, ask *api.Ask) error {
	key, err := s.DemandKey(keyRecord)
	if err != nil {
		return err
	}
	size, err := s.Names().Vector(granted)
	if err != nil {
		return err
	}
	if ask.GetCount() < 0 {
		return fmt.Errorf("a count of %d", ask.GetCount())
	}
	if BreaksGang(app.Demand(key), ask) {
		return errors.New("a gang names no places")
	}
	place, found := app.findDemand(key)
	if !found {
		app.Demands = slices.Insert(app.Demands, place, &Demand{Key: key, Record: &api.Demand{Key: keyRecord}, App: app})
	}
	demand := app.Demands[place]
	record := demand.Record
	demand.Size, record.Resource = size, granted
	switch {
	case ask.GetPlace() == "":
		record.Label, record.Strict = ask.GetLabel(), ask.GetStrict()
		record.Gang, record.GrantedGang = ask.GetGang(), 0
		setCount(record, ask.GetCount(), at)
	case ask.GetCount() == 0:
		delete(record.Places, ask.GetPlace())
	default:
		if record.Places == nil {
			record.Places = map[string]*api.Demand_Place{}
		}
		record.Places[ask.GetPlace()] = &api.Demand_Place{Count: ask.GetCount(), Strict: ask.GetStrict()}
	}
	s.demandChanged(demand)
	return nil
}

// setCount adds a batch for a rise, and takes a fall from the newest batches.
func setCount(demand *api.Demand, count int32, at int64) {
	change := count - demand.GetCount()
	demand.Count = count
	if change > 0 && len(demand.Batches) < maxBatches {
		demand.Batches = append(demand.Batches, &api.Demand_Batch{Count: change, AskedMs: at})
		return
	}
	for change != 0 {
		newest := demand.Batches[len(demand.Batches)-1]
		step := max(change, -newest.GetCount())
		newest.Count, change = newest.GetCount()+step, change-step
		if newest.GetCount() == 0 {
			demand.Batches = demand.Batches[:len(demand.Batches)-1]
		}
	}
}

// serve takes one container, granted on a node, off the demand, and returns when it was asked for.
func (d *Demand) serve(node *Node) (askedMs int64) {
	record := d.Record
	oldest := record.Batches[0]
	record.Count--
	if oldest.Count--; oldest.Count == 0 {
		record.Batches = record.Batches[1:]
	}
	if len(record.Places) > 0 {
		for _, name := range []string{node.ID.Host(), node.Rack()} {
			if place := record.Places[name]; place != nil {
				if place.Count--; place.Count == 0 {
					delete(record.Places, name)
				}
			}
		}
	}
	return oldest.GetAskedMs()
}

// demandChanged drops a demand of which nothing is left, and tells the observers.
func (s *State) demandChanged(demand *Demand) {
	if demand.Record.GetCount() == 0 && len(demand.Record.GetPlaces()) == 0 {
		app := demand.App
		place, _ := app.findDemand(demand.Key)
		app.Demands = slices.Delete(app.Demands, place, place+1)
	}
	notify(s, Observer.DemandChanged, demand)
}

func (s *State) dropDemands(app *App) {
	for len(app.Demands) > 0 {
		demand := app.Demands[len(app.Demands)-1]
		demand.Record.Count, demand.Record.Batches, demand.Record.Places = 0, nil, nil
		s.demandChanged(demand)
	}
}
