package cluster

import "github.com/clew/clew/api"

// GangLevel is the first feature level at which an ask may be for a gang.
const GangLevel = 3

// AllowsGangs reports whether every manager that can read the log grants a gang whole.
func (s *State) AllowsGangs() bool { return s.Cluster.GetFeatureLevel() >= GangLevel }

// BreaksGang reports whether an ask would tie a gang to hosts or racks. Its demand may be nil.
func BreaksGang(demand *Demand, ask *api.Ask) bool {
	var record *api.Demand
	if demand != nil {
		record = demand.Record
	}
	if ask.GetPlace() != "" {
		return ask.GetGang() || record.GetGang() && ask.GetCount() > 0
	}
	return ask.GetGang() && (ask.GetStrict() || len(record.GetPlaces()) > 0)
}

// enrol returns the number of the gang that a new container of the demand joins.
func (d *Demand) enrol(ordinal int64) int64 {
	if d.Record.GetGrantedGang() == 0 {
		d.Record.GrantedGang = ordinal
	}
	return d.Record.GetGrantedGang()
}

// Gang returns the live members of one of the application's gangs, in the order of their ids.
func (a *App) Gang(number int64) (members []*Container) {
	for _, c := range a.Containers {
		if number != 0 && c.Record.GetGang() == number {
			members = append(members, c)
		}
	}
	return Sorted(members)
}
