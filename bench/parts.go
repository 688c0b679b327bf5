package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// part is a piece of -scale that can be run alone. It starts and stops whatever it measures.
type part struct {
	name string
	run  func(context.Context, *report) error
}

func allParts() []part { return slices.Concat(versusParts, loadParts) }

func partNames(parts []part) string {
	names := make([]string, len(parts))
	for i, p := range parts {
		names[i] = p.name
	}
	return strings.Join(names, ",")
}

// choose returns the parts in a list with commas, or all of them for an empty one.
func choose(parts []part, only string) (chosen []part, _ error) {
	if only == "" {
		return parts, nil
	}
	for name := range strings.SplitSeq(only, ",") {
		i := slices.IndexFunc(parts, func(p part) bool { return p.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no part is named %q: choose among %s", name, partNames(parts))
		}
		chosen = append(chosen, parts[i])
	}
	return chosen, nil
}

// runScale goes on after a part that fails, so that the others' minutes are not lost.
func runScale(only, chartFile string) error {
	parts, err := choose(allParts(), only)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var r report
	var failures []error
	for _, p := range parts {
		if err := p.run(ctx, &r); err != nil {
			progress("%s failed: %v", p.name, err)
			failures = append(failures, fmt.Errorf("%s: %w", p.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	failures = append(failures, ctx.Err(), r.writeTable(os.Stdout))
	if chartFile != "" {
		failures = append(failures, os.WriteFile(chartFile, []byte(r.chart()), 0o644))
	}
	return errors.Join(failures...)
}
