package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// versusParts do the same work on clew and on Apache's YARN, one after the other. scripts/hadoop installs YARN and Spark.
var versusParts = []part{
	{"trivial", compareTrivial},
	{"short", compareShort},
	{"scheduler", compareSchedulers},
	{"idle", compareIdle},
	{"restart", compareRestart},
	{"spark", compareSpark},
}

// onEach measures clew and then YARN. Only one of them runs at a time.
func onEach[Figure any](ctx context.Context, s setup, measure func(*contender) (Figure, error)) (clew, yarn Figure, err error) {
	if clew, err = on(ctx, startClew, s, measure); err != nil {
		return clew, yarn, fmt.Errorf("on clew: %w", err)
	}
	if yarn, err = on(ctx, startYARN, s, measure); err != nil {
		return clew, yarn, fmt.Errorf("on YARN: %w", err)
	}
	return clew, yarn, nil
}

func on[Figure any](ctx context.Context, start func(context.Context, *contender) error, s setup, measure func(*contender) (Figure, error)) (figure Figure, _ error) {
	c, err := newContender(s)
	if err != nil {
		return figure, err
	}
	defer c.close()
	if err := start(ctx, c); err != nil {
		return figure, err
	}
	return measure(c)
}

// warmMedian leaves out the first runs.
func warmMedian(warmUps, runs int, work func() error) (time.Duration, error) {
	for range warmUps {
		if err := work(); err != nil {
			return 0, err
		}
	}
	return median(runs, work)
}

func middle[T ~int64 | ~float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// factor writes a ratio with the digits that it deserves.
func factor(ratio float64) string {
	if ratio < 10 {
		return fmt.Sprintf("%.1f times", ratio)
	}
	return fmt.Sprintf("%.0f times", ratio)
}
