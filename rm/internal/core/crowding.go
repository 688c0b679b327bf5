package core

import (
	"maps"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	// maxIssuedIDs bounds the ids that wait for a submission.
	maxIssuedIDs = 100_000
	// maxLiveApps is ten times YARN's default limit. Past it submissions must wait.
	maxLiveApps = 100_000
	// The last tenth of those places is for users who have fewer than fewApps.
	crowdedApps = maxLiveApps * 9 / 10
	fewApps     = 100
	// recountMs is how long a count of each user's applications is used.
	recountMs = 1000
)

// crowding keeps one user from taking all of what the cluster's limits allow. It is empty until one is near.
type crowding struct {
	// doomed are ids that expire next, oldest first.
	doomed    []cluster.AppID
	apps      map[string]int
	countedMs int64
}

// makeRoomForID expires the oldest id of the user who holds most, if there is no room for another.
func (c *Core) makeRoomForID() {
	for doomed := &c.crowding.doomed; len(c.state.Issued) >= maxIssuedIDs; *doomed = (*doomed)[1:] {
		if len(*doomed) == 0 {
			*doomed = c.idsOfHoarder()
		}
		if issued := c.state.Issued[(*doomed)[0]]; issued != nil {
			c.expireID(issued)
		}
	}
}

// idsOfHoarder returns a tenth of them, so that the search is rare.
func (c *Core) idsOfHoarder() []cluster.AppID {
	byUser := map[string][]cluster.AppID{}
	for id, issued := range c.state.Issued {
		byUser[issued.GetUser()] = append(byUser[issued.GetUser()], id)
	}
	most := byUser[slices.MaxFunc(slices.Sorted(maps.Keys(byUser)), func(a, b string) int { return len(byUser[a]) - len(byUser[b]) })]
	slices.SortFunc(most, cluster.AppID.Compare)
	return most[:len(most)/10+1]
}

// checkRoomForApp counts the application as the user's, unless it refuses it.
func (c *Core) checkRoomForApp(user string) error {
	crowd := &c.crowding
	switch live := len(c.state.Apps); {
	case live < crowdedApps:
		return nil
	case live >= maxLiveApps:
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the cluster has %d unfinished applications, which is the limit; try again later", maxLiveApps)
	case c.now-crowd.countedMs >= recountMs:
		crowd.apps, crowd.countedMs = map[string]int{}, c.now
		for _, app := range c.state.Apps {
			crowd.apps[app.Record.GetUser()]++
		}
	}
	if crowd.apps[user] >= fewApps {
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE,
			"the cluster is near its limit of %d unfinished applications, and %s has %d of them; try again later", maxLiveApps, user, crowd.apps[user])
	}
	crowd.apps[user]++
	return nil
}
