package web

import (
	"cmp"
	"slices"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cli/when"
)

const (
	hourMs = int64(time.Hour / time.Millisecond)
	dayMs  = 24 * hourMs
	// birthMs lets a cluster write its first commit, before which it has no state.
	birthMs     = 500
	sliderSteps = 400
)

// spans are the periods that a chart or the slider may cover. 0 is all of history.
var spans = []option[int64]{
	{"1h", "1 h", hourMs}, {"6h", "6 h", 6 * hourMs}, {"24h", "24 h", dayMs}, {"7d", "7 d", 7 * dayMs}, {"30d", "30 d", 30 * dayMs}, {"all", "All", 0},
}

var sliderStepsMs = []int64{100, 1000, 2000, 10_000, 60_000, 300_000, 1_800_000, 2 * hourMs, dayMs}

// travel is the time control.
type travel struct {
	Spans                  []choice
	FromMs, UntilMs        int64 // The period that the slider and the page's chart cover.
	ReachesNow             bool
	MinMs, StepMs, ValueMs int64
	// Kept are the other values of the page's query, for the control's form.
	Kept map[string]string
}

// timeParam reads a time as the commands do. One with no zone, which is what a form sends without its script, is UTC.
func (v *visit) timeParam(name string) (ms int64, _ error) {
	value := v.Param(name)
	if value == "" {
		return 0, nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05"} {
		if at, err := time.Parse(layout, value); err == nil {
			return max(1, at.UnixMilli()), nil
		}
	}
	ms, err := when.Time(value, time.Now().UTC())
	if err != nil {
		return 0, invalid("%s: %v", name, err)
	}
	return ms, nil
}

// period reads since and until, each of which may be 0.
func (v *visit) period() (sinceMs, untilMs int64, _ error) {
	sinceMs, sinceErr := v.timeParam("since")
	untilMs, untilErr := v.timeParam("until")
	if untilMs != 0 && sinceMs > untilMs {
		return 0, 0, invalid("the period ends before it begins; give the earlier time first")
	}
	return sinceMs, untilMs, cmp.Or(sinceErr, untilErr)
}

// travel sets the page's moment, and returns the cluster as it was then.
func (v *visit) travel() (then *api.GetClusterResponse, t travel, err error) {
	if v.AtMs, err = v.timeParam("at"); err != nil {
		return nil, t, err
	}
	spanMs, choices, err := choose(v, "span", "1h", spans)
	if err != nil {
		return nil, t, err
	}
	if then, err = adapter.Call(v.ctx, v.Operator.GetCluster, &api.GetClusterRequest{AtMs: v.AtMs}); err != nil {
		return nil, t, err
	}
	nowMs := then.GetTimeMs()
	if v.AtMs == 0 {
		v.RefreshMs = liveMs
	} else {
		nowMs = max(v.AtMs, time.Now().UnixMilli())
	}
	t = newTravel(then.GetTimestampMs(), v.AtMs, nowMs, spanMs)
	t.Spans, t.Kept = choices, map[string]string{}
	for name := range v.query {
		if name != "at" {
			t.Kept[name] = v.Param(name)
		}
	}
	return then, t, nil
}

// newTravel covers a span that ends now or, if the moment is earlier than that, lies around the moment.
func newTravel(bornMs, atMs, nowMs, spanMs int64) travel {
	t := travel{FromMs: bornMs, UntilMs: nowMs, ValueMs: cmp.Or(atMs, nowMs)}
	if spanMs != 0 {
		if t.ValueMs < nowMs-spanMs {
			t.UntilMs = t.ValueMs + spanMs/2
		}
		t.FromMs = max(bornMs, t.UntilMs-spanMs)
	}
	step, _ := slices.BinarySearch(sliderStepsMs, (t.UntilMs-t.FromMs)/sliderSteps)
	t.StepMs, t.ReachesNow = sliderStepsMs[min(step, len(sliderStepsMs)-1)], t.UntilMs == nowMs
	t.MinMs = (max(t.FromMs, bornMs+birthMs) + t.StepMs - 1) / t.StepMs * t.StepMs
	return t
}
