package projections

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// The ledger is a tree that only grows. A leaf has a line for each container that ended between two
// flushes. Above each run of fanOut rows is a summary of them. Every row gives the period that its
// containers lived in, so a query takes whole summaries, and goes down only where one straddles an end
// of its period. Nothing is filed by time, so a long life or a back-dated exit changes no older row.
const (
	fanOut = 16
	// maxSummarizedTags is how many sets of tags a summary lists. With more it lists none, and queries by tag go below it.
	maxSummarizedTags = 4096
)

func ledgerKey(level int, number int64) key { return key{ledgerRow, int64(level), number} }

// leaf is a row at level 0.
type leaf struct {
	span   period
	names  []string // Of queues, users and sets of tags, which lines give by number.
	lines  encoder
	closed encoder // The applications that will have no more lines.
	advice encoder
	// lastApp is the newest id when the leaf was stored. Later ones have no line in it, or before it.
	lastApp int32
}

// line is a container of a leaf.
type line struct {
	charge
	app               int32
	queue, user, tags uint64
}

// ledgerBuilder fills the next leaf.
type ledgerBuilder struct {
	leaf
	numbers map[string]uint64
	last    line
}

func (l *leaf) empty() bool { return len(l.lines) == 0 && len(l.closed) == 0 }

func (b *ledgerBuilder) number(name string) uint64 {
	number, known := b.numbers[name]
	if !known {
		if b.numbers == nil {
			b.numbers = map[string]uint64{}
		}
		number = uint64(len(b.names))
		b.numbers[name], b.names = number, append(b.names, name)
	}
	return number
}

// chargeOf describes a container as if it ended at a time.
func chargeOf(container *api.Container, endedMs int64) charge {
	c := charge{
		grantedMs: container.GetGrantedMs(), runningMs: container.GetRunningMs(), endedMs: endedMs,
		mb: container.GetResource().GetMemoryMb(), vcores: container.GetResource().GetVcores(),
		peakMb: max(0, cluster.PeakMb(container)), cpuMs: max(0, container.GetExit().GetCpuMs()), preempted: cluster.Preempted(container),
	}
	if c.runningMs == 0 {
		c.runningMs = endedMs
	}
	return c
}

func (b *ledgerBuilder) addContainer(container *cluster.Container) {
	app := container.App
	next := line{
		charge: chargeOf(container.Record, container.Record.GetEndedMs()), app: app.ID.Sequence,
		queue: b.number(container.Record.GetQueue()), user: b.number(app.Record.GetUser()), tags: b.number(tagKey(app.Record)),
	}
	vcores := uint64(next.vcores) << 1
	if next.preempted {
		vcores |= 1
	}
	b.lines.int(int64(next.app - b.last.app))
	b.lines.int(next.endedMs - b.last.endedMs)
	for _, n := range [...]uint64{
		uint64(next.endedMs - next.grantedMs), uint64(next.runningMs - next.grantedMs), uint64(next.mb), vcores,
		uint64(next.peakMb), uint64(next.cpuMs), next.queue, next.user, next.tags,
	} {
		b.lines.uint(n)
	}
	b.last = next
	// The CPU time of a container that ran for no time at all belongs to the instant of its end.
	b.span.cover(period{next.grantedMs, next.endedMs + 1})
}

// line reads the line that follows the one in l.
func (d *decoder) line(l *line) {
	l.app += int32(d.int())
	l.endedMs += d.int()
	l.grantedMs = l.endedMs - int64(d.uint())
	l.runningMs = l.grantedMs + int64(d.uint())
	l.mb = int64(d.uint())
	vcores := d.uint()
	l.vcores, l.preempted = int64(vcores>>1), vcores&1 == 1
	l.peakMb, l.cpuMs = int64(d.uint()), int64(d.uint())
	l.queue, l.user, l.tags = d.uint(), d.uint(), d.uint()
}

func (b *ledgerBuilder) addClosed(app *cluster.App, config *api.Config) {
	b.closed.uint(uint64(app.ID.Sequence))
	closedMs := app.Record.GetClosedMs()
	b.span.cover(period{closedMs, closedMs + 1})
	if advice, ok := advise(app, config); ok {
		b.advice.advice(advice)
	}
}

func (e *encoder) period(p period) {
	e.int(p.since)
	e.int(p.until)
}

func (d *decoder) period() period { return period{d.int(), d.int()} }

func (l *leaf) encode() (e encoder) {
	e.period(l.span)
	e.bytes(l.lines)
	e.bytes(l.closed)
	e.bytes(l.advice)
	e.uint(uint64(l.lastApp))
	for _, name := range l.names {
		e.string(name)
	}
	return e
}

// leaf reads what follows the span.
func (d *decoder) leaf() *leaf {
	l := &leaf{lines: d.bytes(), closed: d.bytes(), advice: d.bytes(), lastApp: int32(d.uint())}
	for d.more() {
		l.names = append(l.names, d.string())
	}
	return l
}

// addLeaf returns the rows that add a leaf to the ledger. If the leaf completes a summary, which is
// made from rows in the store, it writes all but the topmost at once.
func (s *store) addLeaf(number int64, l leaf) ([]row, error) {
	rows := []row{plainRow(ledgerKey(0, number), l.encode())}
	for level := 1; (number+1)%fanOut == 0; level++ {
		if err := s.write(rows); err != nil {
			return nil, err
		}
		number /= fanOut
		summary, err := s.summarize(level, number)
		if err != nil {
			return nil, err
		}
		apps, err := s.summarizeApps(level, number)
		if err != nil {
			return nil, err
		}
		rows = []row{plainRow(ledgerKey(level, number), summary), plainRow(appBillsKey(level, number), apps)}
	}
	return rows, nil
}

// summarize makes a summary: its span, its best advice, its bills by payer and, if they are few, by tags.
func (s *store) summarize(level int, number int64) (encoder, error) {
	payers, tags := newTally(byPayer, allTime), newTally(byTags, allTime)
	tags.maxGroups = maxSummarizedTags
	for child := number * fanOut; child < (number+1)*fanOut; child++ {
		if err := payers.addRow(s, level-1, child); err != nil {
			return nil, err
		}
		if err := tags.addRow(s, level-1, child); err != nil {
			return nil, err
		}
	}
	var e, advice encoder
	for _, best := range payers.advice {
		advice.advice(best)
	}
	e.period(payers.span)
	e.bytes(advice)
	e.bytes(payers.encodeGroups())
	if !tags.overflowed {
		e.bytes(tags.encodeGroups())
	}
	return e, nil
}
