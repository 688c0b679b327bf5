package projections

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// The index has a summary of about 30 bytes for each closed application, in pages by sequence number.
// Any combination of filters is one pass over it. Names are hashed, so a match must be confirmed by the record.
const appsPerIndexPage = 1024

// Where each field of a summary begins. The hashes of its tags run to its end. An expired id has an empty one.
const (
	stateAt     = 0
	statusAt    = 1
	submittedAt = 2
	userAt      = 10
	queueAt     = 14
	typeAt      = 18
	tagsAt      = 22
)

// maxFilterValues bounds each list of a filter, since every summary is held against all of them.
const maxFilterValues = 100

func indexPageOf(sequence int32) int64 { return int64(sequence) / appsPerIndexPage }

func hashName(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) }
func hashType(name string) uint32 { return hashName(strings.ToLower(name)) }

// hashQueue takes the last part of a path, so that a queue can be asked for by its short name.
func hashQueue(path string) uint32 { return hashName(path[strings.LastIndexByte(path, '.')+1:]) }

func summarize(app *api.Application) []byte {
	tags := app.GetSubmission().GetTags()
	summary := append(make([]byte, 0, tagsAt+4*len(tags)), byte(app.GetState()), byte(app.GetFinalStatus()))
	summary = binary.LittleEndian.AppendUint64(summary, uint64(app.GetSubmittedMs()))
	summary = binary.LittleEndian.AppendUint32(summary, hashName(app.GetUser()))
	summary = binary.LittleEndian.AppendUint32(summary, hashQueue(app.GetQueue()))
	summary = binary.LittleEndian.AppendUint32(summary, hashType(app.GetSubmission().GetType()))
	for _, tag := range tags {
		summary = binary.LittleEndian.AppendUint32(summary, hashName(tag))
	}
	return summary
}

// filter is a request for a list.
type filter struct {
	request                    *api.ListApplicationsRequest
	period                     period
	users, queues, types, tags []uint32
}

func newFilter(request *api.ListApplicationsRequest) (*filter, error) {
	period, err := newPeriod(request.GetSinceMs(), request.GetUntilMs())
	if err != nil {
		return nil, err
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
	hashes := func(names []string, hash func(string) uint32) (hashed []uint32) {
		for _, name := range names {
			hashed = append(hashed, hash(name))
		}
		return hashed
	}
	return &filter{
		request: request, period: period, users: hashes(request.GetUsers(), hashName), queues: hashes(request.GetQueues(), hashQueue),
		types: hashes(request.GetTypes(), hashType), tags: hashes(request.GetTags(), hashName),
	}, nil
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
			return app.GetQueue() == name || strings.HasSuffix(app.GetQueue(), "."+name)
		}) &&
		allowsFunc(request.GetTypes(), func(name string) bool {
			return strings.ToLower(name) == strings.ToLower(submission.GetType()) //nolint:staticcheck // As hashType has it.
		}) &&
		allowsFunc(request.GetTags(), func(tag string) bool { return slices.Contains(submission.GetTags(), tag) })
}

// mayMatch is true of the summary of every application that matches, and of very few others.
func (f *filter) mayMatch(summary []byte) bool {
	if len(summary) < tagsAt {
		return false
	}
	hashAt := func(at int) uint32 { return binary.LittleEndian.Uint32(summary[at:]) }
	if !allows(f.users, hashAt(userAt)) || !allows(f.queues, hashAt(queueAt)) || !allows(f.types, hashAt(typeAt)) ||
		!allows(f.request.States, api.ApplicationState(summary[stateAt])) ||
		!allows(f.request.FinalStatuses, api.FinalStatus(summary[statusAt])) ||
		!f.period.holds(int64(binary.LittleEndian.Uint64(summary[submittedAt:]))) {
		return false
	}
	for at := tagsAt; at+4 <= len(summary); at += 4 {
		if slices.Contains(f.tags, hashAt(at)) {
			return true
		}
	}
	return len(f.tags) == 0
}

// indexView is the index at one moment.
type indexView struct {
	skipped   []*api.SequenceRange // Never issued, so in no page.
	store     *store
	last      int32             // The newest sequence number.
	open      map[int64][]int32 // By page: those that have no summary yet.
	unflushed map[int64][]entry
}

// candidates returns the closed applications of a page that may match, newest first.
func (v *indexView) candidates(page int64, f *filter) ([]int32, error) {
	low, high := max(page*appsPerIndexPage, 1), min((page+1)*appsPerIndexPage-1, int64(v.last))
	var seen [appsPerIndexPage]bool
	unseen := high - low + 1 - cluster.CountSkipped(v.skipped, low, high)
	var found []int32
	see := func(e entry) {
		// The store may be newer than the view.
		if e.number < low || e.number > high || seen[e.number%appsPerIndexPage] {
			return
		}
		seen[e.number%appsPerIndexPage] = true
		unseen--
		if f.mayMatch(e.data) {
			found = append(found, int32(e.number))
		}
	}
	for _, sequence := range v.open[page] {
		see(entry{number: int64(sequence)})
	}
	for _, e := range v.unflushed[page] {
		see(e)
	}
	if unseen > 0 {
		err := v.store.view(key{kind: indexPage, major: page}, func(data []byte) error {
			for d := (decoder{data: data}); d.more(); {
				see(d.entry())
			}
			if unseen > 0 {
				return fmt.Errorf("it lacks %d applications", unseen)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(found)
	slices.Reverse(found)
	return found, nil
}
