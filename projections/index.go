package projections

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
)

// The index has a summary of about 50 bytes for each closed application, in pages by sequence number.
// Any combination of filters is one pass over it. Names are hashed, so a match must be confirmed by the record.
// Beside each page is one with the text that a search looks in.
const appsPerIndexPage = 1024

// maxPagesAtOnce bounds the work that a list does past its last match.
const maxPagesAtOnce = 64

// Where each field of a summary begins. An expired id has an empty one.
const (
	stateAt     = 0
	statusAt    = 1
	submittedAt = 2
	finishedAt  = 10
	userAt      = 18
	nameAt      = 22
	typeAt      = 26
	// The queue's hashes have their length in front. Those of the tags follow, to the end.
	queueAt = 34
)

func indexPageOf(sequence int32) int64 { return int64(sequence) / appsPerIndexPage }
func placeInPage(sequence int32) int64 { return int64(sequence) % appsPerIndexPage }

func hashName(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) }

// hashType is long, because counts by type are not confirmed by the records.
func hashType(name string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(strings.ToLower(name)))
	return hash.Sum64()
}

// hashQueue hashes each part of a path, so that a queue can be asked for by its end, or by an ancestor.
func hashQueue(path string) (hashes []byte) {
	for part := range strings.SplitSeq(path, ".") {
		hashes = binary.LittleEndian.AppendUint32(hashes, hashName(part))
	}
	return hashes
}

func summarize(app *api.Application) []byte {
	submission := app.GetSubmission()
	summary := append(make(encoder, 0, 64), byte(app.GetState()), byte(app.GetFinalStatus()))
	summary = binary.LittleEndian.AppendUint64(summary, uint64(app.GetSubmittedMs()))
	summary = binary.LittleEndian.AppendUint64(summary, uint64(app.GetFinishedMs()))
	summary = binary.LittleEndian.AppendUint32(summary, hashName(app.GetUser()))
	summary = binary.LittleEndian.AppendUint32(summary, hashName(submission.GetName()))
	summary = binary.LittleEndian.AppendUint64(summary, hashType(submission.GetType()))
	summary.bytes(hashQueue(app.GetQueue()))
	for _, tag := range submission.GetTags() {
		summary = binary.LittleEndian.AppendUint32(summary, hashName(tag))
	}
	return summary
}

func searchText(app *api.Application) []byte {
	submission := app.GetSubmission()
	return []byte(strings.ToLower(strings.Join(append([]string{submission.GetName(), app.GetUser()}, submission.GetTags()...), " ")))
}

// indexView is the index at one moment.
type indexView struct {
	store     *store
	last      int32                // The newest sequence number.
	open      map[int64][]int32    // By page: those that have no summary yet.
	skipped   []*api.SequenceRange // Never issued, so in no page.
	unflushed map[key][]entry
}

func (m *model) indexView() *indexView {
	v := &indexView{store: m.store, last: m.state.Cluster.GetLastApplication(), open: map[int64][]int32{}, unflushed: maps.Clone(m.index)}
	v.skipped = m.state.Cluster.GetSkippedApplications() // It only grows, at its end.
	for sequence := range m.trails {
		v.open[indexPageOf(sequence)] = append(v.open[indexPageOf(sequence)], sequence)
	}
	return v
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

// pageTimes cover when the applications of a page were submitted, and when they finished.
type pageTimes struct{ submitted, finished period }

func (t *pageTimes) add(summary []byte) {
	if len(summary) > queueAt {
		submittedMs, finishedMs := int64(binary.LittleEndian.Uint64(summary[submittedAt:])), int64(binary.LittleEndian.Uint64(summary[finishedAt:]))
		t.submitted.cover(period{submittedMs, submittedMs + 1})
		t.finished.cover(period{finishedMs, finishedMs + 1})
	}
}

// full reports whether a page will never change.
func (v *indexView) full(page int64) bool {
	return page < indexPageOf(v.last) && len(v.open[page]) == 0
}

// candidates returns the closed applications of a page that may match, newest first.
func (v *indexView) candidates(page int64, f *filter) (found []int32, err error) {
	stored, _ := v.store.pageTimes.Load(page)
	times, known := stored.(pageTimes)
	if known && (!f.period.meets(times.submitted) || !f.finished.meets(times.finished)) {
		return nil, nil
	}
	var hasWords [appsPerIndexPage]bool
	if len(f.words) > 0 {
		err := v.visit(textPage, page, func(place int64, text []byte) { hasWords[place] = f.hasWords(text) })
		if err != nil || !slices.Contains(hasWords[:], true) {
			return nil, err
		}
	}
	err = v.visit(indexPage, page, func(place int64, summary []byte) {
		if !known {
			times.add(summary)
		}
		if (len(f.words) == 0 || hasWords[place]) && f.mayMatch(summary) {
			found = append(found, int32(page*appsPerIndexPage+place))
		}
	})
	if err == nil && !known && v.full(page) {
		v.store.pageTimes.Store(page, times)
	}
	slices.Sort(found)
	slices.Reverse(found)
	return found, err
}

// visit lends each entry of a page of summaries, or of texts, in no order.
func (v *indexView) visit(kind rowKind, page int64, look func(place int64, data []byte)) error {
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
	k := key{kind: kind, major: page}
	for _, e := range v.unflushed[k] {
		known[e.number] = true
		look(e.number, e.data)
	}
	if !slices.Contains(known[:], false) {
		return nil
	}
	return v.store.view(k, func(stored []byte) error {
		for d := (decoder{data: stored}); d.more(); {
			if place, data := d.uint()%appsPerIndexPage, d.bytes(); !known[place] {
				known[place] = true
				look(int64(place), data)
			}
		}
		if place := slices.Index(known[:], false); place >= 0 {
			return fmt.Errorf("application %d %w", first+int64(place), errMissing)
		}
		return nil
	})
}
