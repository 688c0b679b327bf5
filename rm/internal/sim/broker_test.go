package sim

import (
	"context"
	"errors"
	"time"

	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/testlog"
)

const (
	brokerTimeout = 3 * time.Second
	longPoll      = 2 * time.Second
)

// topic is the records themselves, with no network in between.
type topic struct{ *testlog.Memory }

func (topic) Shared() bool { return true }

// broker keeps what it has acknowledged, and promises nothing else. With settings.logInFile it is a local disk.
type broker struct {
	w       *world
	host    *host
	topic   topic
	records []eventlog.Record
	down    bool
	waiters []func()
}

func (b *broker) append(expect eventlog.Offset, values ...[]byte) eventlog.Offset {
	first, _ := b.topic.Append(context.Background(), expect, values...)
	for _, value := range values {
		record := eventlog.Record{Offset: eventlog.Offset(len(b.records)), Value: value, AsExpected: first == expect}
		b.records = append(b.records, record)
		b.w.audit.read(record)
	}
	for _, wake := range b.waiters {
		wake()
	}
	b.waiters = nil
	return first
}

// link is a manager's eventlog.Store. Its methods run on the manager's goroutines.
type link struct{ p *process }

func (link) String() string { return "the simulated log" }
func (link) Close() error   { return nil }
func (l link) Shared() bool { return !l.p.w.logInFile }

// atBroker has the driver carry a request to the broker, and waits for what comes of it.
func atBroker[R any](ctx context.Context, p *process, timeout time.Duration, serve func(b *broker, reply func(R, error))) (R, error) {
	type outcome struct {
		value R
		err   error
	}
	if err := ctx.Err(); err != nil {
		return *new(R), err
	}
	w, done := p.w, make(chan outcome, 1)
	p.post(func() {
		exchange(p.life, p.host, w.broker.host, w.appends, timeout, func(reply func(R, error)) {
			if w.broker.down {
				reply(*new(R), errors.New("the log is away"))
			} else {
				serve(w.broker, reply)
			}
		}, func(value R, err error) { done <- outcome{value, err} })
	})
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		return *new(R), ctx.Err()
	}
}

func (l link) Append(ctx context.Context, expect eventlog.Offset, values ...[]byte) (eventlog.Offset, error) {
	return atBroker(ctx, l.p, brokerTimeout, func(b *broker, reply func(eventlog.Offset, error)) {
		reply(b.append(expect, values...), nil)
	})
}

func (l link) Read(ctx context.Context, from eventlog.Offset, maxBytes int) ([]eventlog.Record, error) {
	return atBroker(ctx, l.p, brokerTimeout, func(b *broker, reply func([]eventlog.Record, error)) {
		reply(b.topic.Read(context.Background(), from, maxBytes))
	})
}

func (l link) End(ctx context.Context) (eventlog.Offset, error) {
	return atBroker(ctx, l.p, brokerTimeout, func(b *broker, reply func(eventlog.Offset, error)) {
		reply(eventlog.Offset(len(b.records)), nil)
	})
}

func (l link) Wait(ctx context.Context, from eventlog.Offset) error {
	for {
		grew, err := atBroker(ctx, l.p, longPoll+brokerTimeout, func(b *broker, reply func(bool, error)) {
			if int(from) != len(b.records) {
				reply(true, nil)
				return
			}
			giveUp := b.w.after(longPoll, func() { reply(false, nil) })
			b.waiters = append(b.waiters, func() {
				giveUp.cancel()
				reply(true, nil)
			})
		})
		if grew || err != nil {
			return err
		}
	}
}
