package projections

import (
	"fmt"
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
	found, _, err := p.containers(id.Attempt.App, func(app *api.Application) (first, last int64) {
		attempts := app.GetAttempts()
		number := int(id.Attempt.Number)
		if number < 1 || number > len(attempts) || id.Sequence < 1 || id.Sequence > attempts[number-1].GetContainers() {
			return 1, 0
		}
		ordinal := id.Sequence
		for _, earlier := range attempts[:number-1] {
			ordinal += earlier.GetContainers()
		}
		return ordinal, ordinal
	}, &id)
	if err != nil {
		return nil, err
	}
	if len(found) == 1 {
		// The ordinal does not depend on the epoch.
		if actual, _ := cluster.ParseContainerID(found[0].GetId()); actual == id {
			return found[0], nil
		}
	}
	return nil, notFound("%s was never granted; see its application's containers with: clew container -list %s", id, id.Attempt.App)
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
	return p.containers(id, func(app *api.Application) (first, last int64) {
		return after + 1, min(after+int64(count), app.GetContainersGranted())
	}, nil)
}

// containers returns a range of an application's containers, which choose picks by their ordinals, and
// how many it has in all. Naming the only one that is wanted saves a search among the live ones.
func (p *Projections) containers(id cluster.AppID, choose func(*api.Application) (first, last int64), only *cluster.ContainerID) ([]*api.Container, int64, error) {
	var result []*api.Container
	var first, last, granted int64
	begin := func(app *api.Application) {
		first, last = choose(app)
		result, granted = make([]*api.Container, max(0, last-first+1)), app.GetContainersGranted()
	}
	wanted := func(ordinal int64) bool { return ordinal >= first && ordinal <= last && result[ordinal-first] == nil }

	found, err := p.find(id, func(m *model, app *cluster.App) {
		if app == nil {
			return
		}
		begin(app.Record)
		candidates := app.Containers
		if only != nil && only.Attempt.App == id && m.state.Containers[*only] != nil {
			candidates = []*cluster.Container{m.state.Containers[*only]}
		}
		for _, container := range candidates {
			if ordinal := container.Record.GetOrdinal(); wanted(ordinal) {
				result[ordinal-first] = proto.CloneOf(container.Record)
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
			if !wanted(entry.number) {
				continue
			}
			result[entry.number-first] = &api.Container{}
			if err := proto.Unmarshal(entry.data, result[entry.number-first]); err != nil {
				return err
			}
		}
		return nil
	}
	err = take(found.ended)
	for ordinal := first; ordinal <= last && err == nil; ordinal++ {
		if !wanted(ordinal) {
			continue
		}
		err = found.store.view(key{containerPage, int64(id.Sequence), ordinal / containersPerPage}, func(page []byte) error {
			d := decoder{data: page}
			if err := take(d.entries()); err != nil || !wanted(ordinal) {
				return err
			}
			return fmt.Errorf("container %d %w", ordinal, errMissing)
		})
	}
	return result, granted, found.unreadable(err)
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
