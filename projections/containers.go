package projections

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	maxContainersListed = 1000
	// maxPageBytes ends a page of a list early, so that long diagnostics cannot make it too large to send.
	maxPageBytes = 2 << 20
)

// Container returns a container, live or ended.
func (p *Projections) Container(id cluster.ContainerID) (*api.Container, error) {
	found, err := p.Containers(id.Attempt.App, []cluster.ContainerID{id})
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// Containers returns some containers of one application, in the order of the ids. It reads each page once.
func (p *Projections) Containers(app cluster.AppID, ids []cluster.ContainerID) ([]*api.Container, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	ordinals := make([]int64, len(ids))
	found, _, err := p.containers(app, func(record *api.Application) (granted []int64) {
		for i, id := range ids {
			if ordinals[i] = ordinalOf(record, id); ordinals[i] != 0 {
				granted = append(granted, ordinals[i])
			}
		}
		slices.Sort(granted)
		return slices.Compact(granted)
	}, ids)
	if err != nil {
		return nil, err
	}
	result := make([]*api.Container, len(ids))
	for i, id := range ids {
		if at, ok := slices.BinarySearchFunc(found, ordinals[i], func(c *api.Container, ordinal int64) int { return cmp.Compare(c.GetOrdinal(), ordinal) }); ok {
			result[i] = found[at]
		}
		// The ordinal does not depend on the epoch.
		if actual, _ := cluster.ParseContainerID(result[i].GetId()); actual != id {
			return nil, notFound("%s was never granted; see its application's containers with: clew container -list %s", id, id.Attempt.App)
		}
	}
	return result, nil
}

// ordinalOf returns 0 for a container that the application never had.
func ordinalOf(app *api.Application, id cluster.ContainerID) int64 {
	attempts, number := app.GetAttempts(), int(id.Attempt.Number)
	if number < 1 || number > len(attempts) || id.Sequence < 1 || id.Sequence > attempts[number-1].GetContainers() {
		return 0
	}
	ordinal := id.Sequence
	for _, earlier := range attempts[:number-1] {
		ordinal += earlier.GetContainers()
	}
	return ordinal
}

// ListContainers returns a page of an application's containers, live and ended, in the order of their grants.
func (p *Projections) ListContainers(request *api.ListContainersRequest) (*api.ListContainersResponse, error) {
	id, err := cluster.ParseAppID(request.GetApplicationId())
	if err != nil {
		return nil, err
	}
	size, err := pageSize(request.GetPageSize(), maxContainersListed, maxContainersListed)
	if err != nil {
		return nil, err
	}
	after, err := pageToken(request.GetPageToken())
	if err != nil {
		return nil, err
	}
	choice := containerChoice{app: id, node: request.GetNodeId()}
	if text := request.GetAttemptId(); text != "" {
		attempt, err := cluster.ParseAttemptID(text)
		if err != nil {
			return nil, err
		} else if attempt.App != id {
			return nil, invalid("%s is not an attempt of %s", attempt, id)
		}
		choice.attempt = &attempt
	}
	list := p.listAllContainers
	if request.GetLiveOnly() {
		list = p.listLiveContainers
	}
	found, next, err := list(choice, after, size)
	if err != nil {
		return nil, err
	}
	response, bytes := &api.ListContainersResponse{}, 0
	for _, container := range found {
		if bytes >= maxPageBytes {
			next = container.GetOrdinal() - 1
			break
		}
		response.Containers, bytes = append(response.Containers, container), bytes+proto.Size(container)
	}
	if next > 0 {
		response.NextPageToken = strconv.FormatInt(next, 10)
	}
	return response, nil
}

// EachContainer visits an application's containers, live and ended, in the order of their grants.
// It holds no lock while it does. It stops at the first error, and returns it.
func (p *Projections) EachContainer(id cluster.AppID, visit func(*api.Container) error) error {
	// Containers granted meanwhile are left out, or a busy application would keep it going for ever.
	for after, end := int64(0), int64(-1); after != end; {
		size := maxContainersListed
		if end >= 0 {
			size = min(size, int(end-after))
		}
		found, granted, err := p.containersAfter(id, after, size)
		if err != nil {
			return err
		}
		if end < 0 {
			end = granted
		}
		for _, container := range found {
			if err := visit(container); err != nil {
				return err
			}
		}
		after += int64(len(found))
	}
	return nil
}

func (p *Projections) containersAfter(id cluster.AppID, after int64, count int) ([]*api.Container, int64, error) {
	return p.containerRange(id, func(app *api.Application) (first, last int64) {
		return after + 1, min(after+int64(count), app.GetContainersGranted())
	})
}

func (p *Projections) containerRange(id cluster.AppID, choose func(*api.Application) (first, last int64)) ([]*api.Container, int64, error) {
	return p.containers(id, func(app *api.Application) (ordinals []int64) {
		for ordinal, last := choose(app); ordinal <= last; ordinal++ {
			ordinals = append(ordinals, ordinal)
		}
		return ordinals
	}, nil)
}

// containers returns those of an application whose rising ordinals choose gives, and how many it has in all.
// Naming the only one that is wanted saves a search among the live ones.
func (p *Projections) containers(id cluster.AppID, choose func(*api.Application) []int64, named []cluster.ContainerID) ([]*api.Container, int64, error) {
	var result []*api.Container
	var ordinals []int64
	var granted int64
	begin := func(app *api.Application) {
		ordinals, granted = choose(app), app.GetContainersGranted()
		result = make([]*api.Container, len(ordinals))
	}
	// gap returns the place for a container, if that is wanted and not yet found.
	gap := func(ordinal int64) **api.Container {
		if at, wanted := slices.BinarySearch(ordinals, ordinal); wanted && result[at] == nil {
			return &result[at]
		}
		return nil
	}

	found, err := p.find(id, func(m *model, app *cluster.App) {
		if app == nil {
			return
		}
		begin(app.Record)
		for _, container := range m.liveCandidates(app, named) {
			if place := gap(container.Record.GetOrdinal()); place != nil {
				*place = proto.CloneOf(container.Record)
			}
		}
	})
	if err != nil {
		return nil, 0, err
	}
	if result == nil {
		record, err := found.closedRecord()
		if err != nil {
			return nil, 0, err
		}
		begin(record)
	}

	take := func(entries []entry) error {
		for _, entry := range entries {
			if place := gap(entry.number); place != nil {
				*place = &api.Container{}
				if err := proto.Unmarshal(entry.data, *place); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err = take(found.ended)
	for at, ordinal := range ordinals {
		if err != nil || result[at] != nil {
			continue
		}
		err = found.store.view(key{containerPage, int64(id.Sequence), ordinal / containersPerPage}, func(page []byte) error {
			d := decoder{data: page}
			if err := take(d.entries()); err != nil || result[at] != nil {
				return err
			}
			return fmt.Errorf("container %d %w", ordinal, errMissing)
		})
	}
	return result, granted, found.unreadable(err)
}

func (m *model) liveCandidates(app *cluster.App, named []cluster.ContainerID) []*cluster.Container {
	if len(named) != 1 || named[0].Attempt.App != app.ID || m.state.Containers[named[0]] == nil {
		return app.Containers
	}
	return []*cluster.Container{m.state.Containers[named[0]]}
}

func pageSize(asked int32, usual, most int) (int, error) {
	if asked < 0 || int(asked) > most {
		return 0, invalid("a page of %d is out of range; ask for 1 to %d, and for more with the next page's token", asked, most)
	}
	if asked == 0 {
		return usual, nil
	}
	return int(asked), nil
}

// pageToken returns the number of the last item of the page before, or 0 for the first page.
func pageToken(token string) (int64, error) {
	if token == "" {
		return 0, nil
	}
	number, err := strconv.ParseUint(token, 10, 48)
	if err != nil || number == 0 {
		return 0, invalid("%.100q is not a page token; give the one that came with the page before, or none", token)
	}
	return int64(number), nil
}
