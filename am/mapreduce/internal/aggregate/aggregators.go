package aggregate

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

var errNotWhole = errors.New("it is not a whole number")

func newAggregator(key []byte) (aggregator, error) {
	if kind, _, named := bytes.Cut(key, []byte(":")); named {
		switch string(kind) {
		case "LongValueSum":
			return &long{fold: func(a, b int64) int64 { return a + b }}, nil
		case "LongValueMax":
			return &long{math.MinInt64, func(a, b int64) int64 { return max(a, b) }}, nil
		case "LongValueMin":
			return &long{math.MaxInt64, func(a, b int64) int64 { return min(a, b) }}, nil
		case "DoubleValueSum":
			return new(doubleSum), nil
		case "StringValueMax":
			return &extreme{sign: 1}, nil
		case "StringValueMin":
			return &extreme{sign: -1}, nil
		case "UniqValueCount":
			return unique{}, nil
		case "ValueHistogram":
			return histogram{}, nil
		}
	}
	return nil, fmt.Errorf("aggregate cannot take the key %.100q; start it with LongValueSum:, LongValueMax:, LongValueMin:, "+
		"DoubleValueSum:, StringValueMax:, StringValueMin:, UniqValueCount: or ValueHistogram", key)
}

type long struct {
	value int64
	fold  func(a, b int64) int64
}

func (l *long) add(value []byte) error {
	n, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return errNotWhole
	}
	l.value = l.fold(l.value, n)
	return nil
}

func (l *long) partial() []string { return []string{l.report()} }
func (l *long) report() string    { return strconv.FormatInt(l.value, 10) }

type doubleSum float64

func (d *doubleSum) add(value []byte) error {
	n, err := strconv.ParseFloat(string(bytes.TrimSpace(value)), 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return errors.New("it is not a number")
	}
	*d += doubleSum(n)
	return nil
}

func (d *doubleSum) partial() []string { return []string{d.report()} }
func (d *doubleSum) report() string    { return javaDouble(float64(*d)) }

// extreme keeps the greatest text or, with a sign of -1, the least.
type extreme struct {
	sign  int
	value []byte
	set   bool
}

func (e *extreme) add(value []byte) error {
	if !e.set || bytes.Compare(value, e.value) == e.sign {
		e.value, e.set = append(e.value[:0], value...), true
	}
	return nil
}

func (e *extreme) partial() []string { return []string{e.report()} }
func (e *extreme) report() string    { return string(e.value) }

type unique map[string]bool

func (u unique) add(value []byte) error {
	if !u[string(value)] {
		u[string(value)] = true
	}
	return nil
}

func (u unique) partial() []string { return slices.Sorted(maps.Keys(u)) }
func (u unique) report() string    { return strconv.Itoa(len(u)) }

// histogram counts values, each of which may end with a tab and its weight.
type histogram map[string]int64

func (h histogram) add(value []byte) (err error) {
	weight := int64(1)
	if tab := bytes.LastIndexByte(value, '\t'); tab >= 0 {
		if weight, err = strconv.ParseInt(string(value[tab+1:]), 10, 64); err != nil {
			return errNotWhole
		}
		value = value[:tab]
	}
	h[string(value)] += weight
	return nil
}

func (h histogram) partial() (values []string) {
	for _, value := range slices.Sorted(maps.Keys(h)) {
		values = append(values, fmt.Sprintf("%s\t%d", value, h[value]))
	}
	return values
}

// report gives the number of values, and the least, median, greatest, mean and deviation of their counts.
func (h histogram) report() string {
	counts := slices.Sorted(maps.Values(h))
	var sum int64
	for _, count := range counts {
		sum += count
	}
	n := len(counts)
	mean, squares := float64(sum)/float64(n), 0.0
	for _, count := range counts {
		distance := float64(count) - mean
		squares += float64(distance * distance) // The conversion forbids a fused multiply-add, which Java lacks.
	}
	return fmt.Sprintf("%d\t%d\t%d\t%d\t%s\t%s", n, counts[0], counts[n/2], counts[n-1], javaDouble(mean), javaDouble(math.Sqrt(squares/float64(n))))
}

// javaDouble spells a number as Java does: 3.0, 1.5E7, 1.0E-4, Infinity.
func javaDouble(x float64) string {
	withPoint := func(digits string) string {
		if !strings.Contains(digits, ".") {
			return digits + ".0"
		}
		return digits
	}
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return "NaN"
	case math.IsInf(x, 1):
		return "Infinity"
	case math.IsInf(x, -1):
		return "-Infinity"
	case size == 0 || size >= 1e-3 && size < 1e7:
		return withPoint(strconv.FormatFloat(x, 'f', -1, 64))
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(x, 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	return withPoint(digits) + "E" + strconv.Itoa(power)
}
