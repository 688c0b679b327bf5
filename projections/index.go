package projections

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
)

// The index has a summary of about 30 bytes for each closed application, in pages by sequence number.
// Any combination of filters is one pass over it. Names are hashed, so a match must be confirmed by the record.
const appsPerIndexPage = 1024

// maxPagesAtOnce bounds the work that a list does past its last match.
const maxPagesAtOnce = 64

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
func placeInPage(sequence int32) int64 { return int64(sequence) % appsPerIndexPage }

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
	users, queues, types, tags hashes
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
	return &filter{
		request: request, period: period, users: hashAll(request.GetUsers(), hashName), queues: hashAll(request.GetQueues(), hashQueue),
		types: hashAll(request.GetTypes(), hashType), tags: hashAll(request.GetTags(), hashName),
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
	if len(summary) < tagsAt || !f.users.has(summary[userAt:]) || !f.queues.has(summary[queueAt:]) || !f.types.has(summary[typeAt:]) {
		return false
	}
	tagged := len(f.tags) == 0
	for tags := summary[tagsAt:]; len(tags) >= 4 && !tagged; tags = tags[4:] {
		tagged = f.tags.has(tags)
	}
	return tagged && f.period.holds(int64(binary.LittleEndian.Uint64(summary[submittedAt:]))) &&
		allows(f.request.States, api.ApplicationState(summary[stateAt])) && allows(f.request.FinalStatuses, api.FinalStatus(summary[statusAt]))
}

// hashes are those of the names that a filter allows. With none it allows all.
type hashes []uint32

func hashAll(names []string, hash func(string) uint32) (all hashes) {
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

// indexView is the index at one moment.
type indexView struct {
	store     *store
	last      int32                // The newest sequence number.
	open      map[int64][]int32    // By page: those that have no summary yet.
	skipped   []*api.SequenceRange // Never issued, so in no page.
	unflushed map[int64][]entry
}

// scan returns the candidates of some pages, from the newest down, and reads them on every core.
func (v *indexView) scan(newest, pages int64, f *filter) ([]int32, error) {
	found := make([][]int32, pages)
	var group errgroup.Group
	readers := min(pages, int64(runtime.GOMAXPROCS(0)))
	for reader := range readers {
		group.Go(func() (err error) {
			for i := reader; i < pages && err == nil; i += readers {
				found[i], err = v.candidates(newest-i, f)
			}
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(found...), err
}

// candidates returns the closed applications of a page that may match, newest first.
func (v *indexView) candidates(page int64, f *filter) (found []int32, err error) {
	first := page * appsPerIndexPage
	// The store may be newer than the view, so only what the view lacks is taken from it.
	var known [appsPerIndexPage]bool
	exclude := func(low, high int64) {
		for place := max(0, low-first); place <= min(high-first, appsPerIndexPage-1); place++ {
			known[place] = true
		}
	}
	exclude(0, 0)
	exclude(int64(v.last)+1, math.MaxInt32)
	for _, skipped := range v.skipped {
		exclude(int64(skipped.GetFirst()), int64(skipped.GetLast()))
	}
	for _, sequence := range v.open[page] {
		known[placeInPage(sequence)] = true
	}
	for _, e := range v.unflushed[page] {
		if known[e.number] = true; f.mayMatch(e.data) {
			found = append(found, int32(first+e.number))
		}
	}
	if slices.Contains(known[:], false) {
		err = v.store.view(key{kind: indexPage, major: page}, func(data []byte) error {
			for d := (decoder{data: data}); d.more(); {
				place, summary := d.uint()%appsPerIndexPage, d.bytes()
				if !known[place] && f.mayMatch(summary) {
					found = append(found, int32(first)+int32(place))
				}
				known[place] = true
			}
			if place := slices.Index(known[:], false); place >= 0 {
				return fmt.Errorf("application %d %w", first+int64(place), errMissing)
			}
			return nil
		})
	}
	slices.Sort(found)
	slices.Reverse(found)
	return found, err
}
