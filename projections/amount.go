package projections

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/bits"
)

// amount is a number of MB-milliseconds or vcore-milliseconds. A month of a large cluster needs more than 64 bits.
type amount struct{ high, low uint64 }

func product(a, b int64) amount {
	high, low := bits.Mul64(uint64(a), uint64(b))
	return amount{high, low}
}

func (a *amount) add(b amount) {
	var carry uint64
	a.low, carry = bits.Add64(a.low, b.low, 0)
	a.high += b.high + carry
}

func (a amount) compare(b amount) int {
	return cmp.Or(cmp.Compare(a.high, b.high), cmp.Compare(a.low, b.low))
}

func (a amount) big() *big.Int {
	n := new(big.Int).SetUint64(a.high)
	return n.Lsh(n, 64).Or(n, new(big.Int).SetUint64(a.low))
}

// seconds writes the amount in seconds, with three places.
func (a amount) seconds() string {
	digits := fmt.Sprintf("%04d", a.big())
	return digits[:len(digits)-3] + "." + digits[len(digits)-3:]
}

// bill is one row of usage.
type bill [measures]amount

const (
	grantedMb = iota
	grantedVcores
	usedMb
	usedVcores
	preemptedMb
	preemptedVcores
	measures
)

func (b *bill) add(other *bill) {
	for i := range b {
		b[i].add(other[i])
	}
}

func (e *encoder) bill(b *bill) {
	for _, a := range b {
		e.uint(a.high)
		e.uint(a.low)
	}
}

func (d *decoder) bill() (b bill) {
	for i := range b {
		b[i] = amount{d.uint(), d.uint()}
	}
	return b
}

// period runs from one time up to, but not including, another.
type period struct{ since, until int64 }

var allTime = period{math.MinInt64, math.MaxInt64}

// newPeriod reads a request's times, of which 0 leaves an end open.
func newPeriod(sinceMs, untilMs int64) (period, error) {
	p := period{cmp.Or(sinceMs, allTime.since), cmp.Or(untilMs, allTime.until)}
	if p.since > p.until {
		return p, invalid("the period begins at %s, after its end at %s; give the earlier time first, as in --since 2h --until 1h",
			timeText(sinceMs), timeText(untilMs))
	}
	return p, nil
}

func (p period) holds(ms int64) bool        { return p.since <= ms && ms < p.until }
func (p period) contains(other period) bool { return p.since <= other.since && other.until <= p.until }
func (p period) meets(other period) bool    { return p.since < other.until && other.since < p.until }

// cover widens a period to include another. The zero period covers nothing.
func (p *period) cover(other period) {
	if *p == (period{}) {
		*p = other
	}
	p.since, p.until = min(p.since, other.since), max(p.until, other.until)
}

// overlap is the length of the part of a life that lies in the period.
func (p period) overlap(from, to int64) int64 {
	if from, to = max(from, p.since), min(to, p.until); from < to {
		return to - from
	}
	return 0
}

// share is the period's part of a total that is spread evenly over a life. It is the difference of two
// running sums, each rounded down, so the shares of adjacent periods add up exactly.
func (p period) share(total, from, to int64) int64 {
	before := func(ms int64) int64 {
		if ms <= from {
			return 0
		} else if ms >= to {
			return total
		}
		scaled := product(total, ms-from)
		quotient, _ := bits.Div64(scaled.high, scaled.low, uint64(to-from))
		return int64(quotient)
	}
	return before(p.until) - before(p.since)
}

// charge is what usage needs to know of one container.
type charge struct {
	grantedMs, endedMs int64
	runningMs          int64 // The same as endedMs if it never ran.
	mb, vcores         int64
	peakMb, cpuMs      int64
	preempted          bool
}

// charge adds the part of a container's life that lies in a period.
func (b *bill) charge(c *charge, p period) {
	held := p.overlap(c.grantedMs, c.endedMs)
	mb, vcores := product(c.mb, held), product(c.vcores, held)
	b[grantedMb].add(mb)
	b[grantedVcores].add(vcores)
	b[usedMb].add(product(c.peakMb, p.overlap(c.runningMs, c.endedMs)))
	b[usedVcores].add(amount{low: uint64(p.share(c.cpuMs, c.runningMs, c.endedMs))})
	if c.preempted {
		b[preemptedMb].add(mb)
		b[preemptedVcores].add(vcores)
	}
}
