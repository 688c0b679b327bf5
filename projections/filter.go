package projections

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// These bound a filter, since every summary is held against all of it.
const (
	maxFilterValues = 100
	maxSearchWords  = 20
)

// filter is a request for a list.
type filter struct {
	request            *api.ListApplicationsRequest
	period, finished   period
	users, names, tags hashes
	types              []uint64
	queues             [][]byte
	words              [][]byte
	only               cluster.AppID // Set in place of words that are an id.
}

func newFilter(request *api.ListApplicationsRequest) (*filter, error) {
	period, err := newPeriod(request.GetSinceMs(), request.GetUntilMs())
	finished, finishedErr := newPeriod(request.GetFinishedSinceMs(), request.GetFinishedUntilMs())
	if err := cmp.Or(err, finishedErr); err != nil {
		return nil, err
	}
	if finished != allTime {
		finished.since = max(finished.since, 1) // Which leaves out those that have not finished.
	}
	if longest := max(len(request.GetStates()), len(request.GetFinalStatuses()), len(request.GetUsers()),
		len(request.GetQueues()), len(request.GetTypes()), len(request.GetTags())); longest > maxFilterValues {
		return nil, invalid("a filter has %d values, and the limit is %d; ask in several parts", longest, maxFilterValues)
	}
	for _, state := range request.GetStates() {
		if api.ApplicationState_name[int32(state)] == "" {
			return nil, invalid("%d is not an application's state; give ACCEPTED, RUNNING, FINISHED, FAILED or KILLED", state)
		}
	}
	for _, status := range request.GetFinalStatuses() {
		if api.FinalStatus_name[int32(status)] == "" {
			return nil, invalid("%d is not a final status; give SUCCEEDED, FAILED, KILLED or ENDED", status)
		}
	}
	f := &filter{
		request: request, period: period, finished: finished, words: bytes.Fields([]byte(strings.ToLower(request.GetSearch()))),
		users: hashAll(request.GetUsers(), hashName), tags: hashAll(request.GetTags(), hashName),
		queues: hashAll(request.GetQueues(), hashQueue), types: hashAll(request.GetTypes(), hashType),
	}
	if len(f.words) > maxSearchWords {
		return nil, invalid("the search has %d words, and the limit is %d; give fewer", len(f.words), maxSearchWords)
	}
	if id, err := cluster.ParseAppID(strings.TrimSpace(request.GetSearch())); err == nil {
		f.only, f.words = id, nil
	}
	if request.GetName() != "" {
		f.names = hashes{hashName(request.GetName())}
	}
	return f, nil
}

func (f *filter) hasWords(text []byte) bool {
	for _, word := range f.words {
		if !bytes.Contains(text, word) {
			return false
		}
	}
	return true
}

func allows[T comparable](values []T, value T) bool {
	return len(values) == 0 || slices.Contains(values, value)
}

func allowsFunc[T any](values []T, match func(T) bool) bool {
	return len(values) == 0 || slices.ContainsFunc(values, match)
}

// liveOnly reports whether no closed application can match.
func (f *filter) liveOnly() bool {
	return !allowsFunc(f.request.GetStates(), func(state api.ApplicationState) bool {
		return state >= api.ApplicationState_APPLICATION_STATE_FINISHED
	})
}

func (f *filter) matches(app *api.Application) bool {
	request, submission := f.request, app.GetSubmission()
	return allows(request.GetStates(), app.GetState()) && allows(request.GetFinalStatuses(), app.GetFinalStatus()) &&
		f.period.holds(app.GetSubmittedMs()) && allows(request.GetUsers(), app.GetUser()) &&
		allowsFunc(request.GetQueues(), func(name string) bool {
			path := "." + app.GetQueue()
			return strings.HasSuffix(path, "."+name) || request.GetChildQueues() && strings.Contains(path, "."+name+".")
		}) &&
		f.finished.holds(app.GetFinishedMs()) && (request.GetName() == "" || request.GetName() == submission.GetName()) &&
		(len(f.words) == 0 || f.hasWords(searchText(app))) &&
		allowsFunc(request.GetTypes(), func(name string) bool {
			return strings.ToLower(name) == strings.ToLower(submission.GetType()) //nolint:staticcheck // As hashType has it.
		}) &&
		allowsFunc(request.GetTags(), func(tag string) bool { return slices.Contains(submission.GetTags(), tag) })
}

// mayMatch is true of the summary of every application that matches, and of very few others.
func (f *filter) mayMatch(summary []byte) bool {
	if len(summary) <= queueAt || !f.users.has(summary[userAt:]) || !f.names.has(summary[nameAt:]) ||
		!allows(f.types, binary.LittleEndian.Uint64(summary[typeAt:])) ||
		!f.period.holds(int64(binary.LittleEndian.Uint64(summary[submittedAt:]))) || !f.finished.holds(int64(binary.LittleEndian.Uint64(summary[finishedAt:]))) ||
		!allows(f.request.States, api.ApplicationState(summary[stateAt])) || !allows(f.request.FinalStatuses, api.FinalStatus(summary[statusAt])) {
		return false
	}
	rest := decoder{data: summary, at: queueAt}
	path, tagged := rest.bytes(), len(f.tags) == 0
	for tags := summary[rest.at:]; len(tags) >= 4 && !tagged; tags = tags[4:] {
		tagged = f.tags.has(tags)
	}
	return tagged && allowsFunc(f.queues, func(name []byte) bool {
		return bytes.HasSuffix(path, name) || f.request.ChildQueues && bytes.Contains(path, name)
	})
}

// hashes are those of the names that a filter allows. With none it allows all.
type hashes []uint32

func hashAll[Hash any](names []string, hash func(string) Hash) (all []Hash) {
	for _, name := range names {
		all = append(all, hash(name))
	}
	return all
}

func (h hashes) has(field []byte) bool {
	for _, hash := range h {
		if hash == binary.LittleEndian.Uint32(field) {
			return true
		}
	}
	return len(h) == 0
}
