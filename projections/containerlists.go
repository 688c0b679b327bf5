package projections

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// maxContainersScanned bounds what one page passes over for a node that had few of them.
const maxContainersScanned = 20_000

// containerChoice is the filter of a list of containers. Each way to list returns a page, and the ordinal
// after which the next begins, or 0.
type containerChoice struct {
	app     cluster.AppID
	attempt *cluster.AttemptID
	node    string
}

func (c containerChoice) onNode(container *api.Container) bool {
	return c.node == "" || c.node == container.GetNodeId()
}

// ordinals returns the range of the chosen attempt's containers, or of all.
func (c containerChoice) ordinals(app *api.Application) (first, last int64, _ error) {
	if c.attempt == nil {
		return 1, app.GetContainersGranted(), nil
	}
	number := int(c.attempt.Number)
	if number < 1 || number > len(app.GetAttempts()) {
		return 1, 0, notFound("there has been no %s; see the attempts with: clew applicationattempt -list %s", c.attempt, c.app)
	}
	for _, attempt := range app.GetAttempts()[:number] {
		first, last = last+1, last+attempt.GetContainers()
	}
	return first, last, nil
}

func (p *Projections) listAllContainers(choice containerChoice, after int64, size int) (page []*api.Container, next int64, _ error) {
	for scanned := 0; len(page) < size && scanned < maxContainersScanned; {
		var end int64
		var unknown error
		found, _, err := p.containerRange(choice.app, func(app *api.Application) (first, last int64) {
			first, end, unknown = choice.ordinals(app)
			if first, last = max(first, after+1), max(first-1, after)+int64(size); choice.node != "" {
				last = first + maxContainersListed
			}
			return first, min(last, end)
		})
		if err := cmp.Or(err, unknown); err != nil {
			return nil, 0, err
		}
		for _, container := range found {
			if len(page) == size {
				break
			}
			if after, scanned = container.GetOrdinal(), scanned+1; choice.onNode(container) {
				page = append(page, container)
			}
		}
		if len(found) == 0 || after >= end {
			return page, 0, nil
		}
	}
	return page, after, nil
}

// listLiveContainers counts those that a later attempt has inherited as that attempt's too, as YARN does.
func (p *Projections) listLiveContainers(choice containerChoice, after int64, size int) (page []*api.Container, next int64, _ error) {
	var unknown error
	live := false
	found, err := p.find(choice.app, func(_ *model, app *cluster.App) {
		if live = app != nil; !live {
			return
		}
		_, _, unknown = choice.ordinals(app.Record)
		for _, container := range app.Containers {
			ofAttempt := choice.attempt == nil || *choice.attempt == container.ID.Attempt ||
				*choice.attempt == app.AttemptID() && app.Record.GetSubmission().GetKeepContainers() && !container.Master()
			if ofAttempt && container.Record.GetOrdinal() > after && choice.onNode(container.Record) {
				page = append(page, container.Record)
			}
		}
		slices.SortFunc(page, func(a, b *api.Container) int { return cmp.Compare(a.GetOrdinal(), b.GetOrdinal()) })
		if len(page) > size {
			page, next = page[:size], page[size-1].GetOrdinal()
		}
		for i, container := range page {
			page[i] = proto.CloneOf(container)
		}
	})
	if err == nil && !live {
		var record *api.Application
		if record, err = found.closedRecord(); err == nil {
			_, _, unknown = choice.ordinals(record)
		}
	}
	return page, next, cmp.Or(err, unknown)
}
