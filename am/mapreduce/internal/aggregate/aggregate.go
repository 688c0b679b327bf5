// Package aggregate is the reducer and the combiner of `-reducer aggregate`. A key names its own
// aggregator, as in "LongValueSum:word".
package aggregate

import (
	"bytes"
	"fmt"

	"github.com/clew/clew/am/mapreduce/internal/sorter"
)

// aggregator sums up the values of one key.
type aggregator interface {
	add(value []byte) error
	// partial returns values that stand for all that were added.
	partial() []string
	report() string
}

// Reduce returns one report for each key, under the key without its aggregator.
func Reduce(sorted sorter.Records) sorter.Records {
	return func(emit sorter.Emit) error {
		return eachKey(sorted, func(key []byte, a aggregator) error {
			_, name, _ := bytes.Cut(key, []byte(":"))
			return emit(name, []byte(a.report()))
		})
	}
}

// Combine returns fewer records that reduce to the same.
func Combine(sorted sorter.Records) sorter.Records {
	return func(emit sorter.Emit) error {
		return eachKey(sorted, func(key []byte, a aggregator) error {
			for _, value := range a.partial() {
				if err := emit(key, []byte(value)); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

func eachKey(sorted sorter.Records, done func(key []byte, a aggregator) error) error {
	var current []byte
	var a aggregator
	finish := func() error {
		if a == nil {
			return nil
		}
		return done(current, a)
	}
	err := sorted(func(key, value []byte) (err error) {
		if a == nil || !bytes.Equal(key, current) {
			if err := finish(); err != nil {
				return err
			}
			current = append(current[:0], key...)
			if a, err = newAggregator(key); err != nil {
				return err
			}
		}
		if err := a.add(value); err != nil {
			return fmt.Errorf("aggregate cannot take the value %.100q of the key %.100q: %w", value, key, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return finish()
}
