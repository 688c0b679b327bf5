package main

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime/debug"

	"github.com/clew/clew/bench/internal/load"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/rm"
)

// setting is where a manager runs, and keeps its log.
type setting string

const (
	embedded  setting = "embedded log"
	onKafka   setting = "Kafka"
	inProcess setting = "in process"
)

// rig is a manager that exports its traces, with the simulated nodes of a cluster.
type rig struct {
	*lab
	// manager is not started if the manager is in this process.
	manager *daemon
	load    *load.Cluster
}

// withRig runs a measurement once all the nodes have registered.
func withRig(ctx context.Context, where setting, shape load.Shape, measure func(*rig) error) error {
	l, err := newEmbeddedLab()
	if err != nil {
		return err
	}
	defer debug.FreeOSMemory()
	defer debug.SetGCPercent(debug.SetGCPercent(300)) // The load leaves the cores to the manager.
	defer l.close()
	// It takes every upload and reads none, since a real collector would run on another machine.
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer collector.Close()
	if err := os.Mkdir(l.path("conf"), 0o700); err != nil {
		return err
	}
	if err := shape.WriteConfig(l.path("conf")); err != nil {
		return err
	}
	addr, err := freeAddress()
	if err != nil {
		return err
	}
	r := &rig{lab: l, manager: l.daemon("rm", addr, l.path("clew"), "rm", "--data", l.path("rm"), "--listen", addr,
		"--key-file", l.path("cluster.key"), "--conf", l.path("conf"), "--otlp", collector.URL)}
	ports, stop, err := r.startManager(ctx, where, collector.URL)
	if err != nil {
		return err
	}
	defer stop()
	if r.load, err = load.Start(ctx, shape, ports); err != nil {
		return err
	}
	defer r.load.Close()
	return measure(r)
}

func (r *rig) startManager(ctx context.Context, where setting, collector string) (_ load.Ports, stop func(), _ error) {
	switch where {
	case inProcess:
		var ports load.InProcess
		manager, err := rm.Start(ctx, rm.Options{
			DataDir: r.path("rm"), Listen: r.manager.addr, KeyFile: r.path("cluster.key"), ConfDir: r.path("conf"), OTLP: collector,
			Logger:   slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
			Adapters: []adapter.OnManager{func(m *adapter.Manager) error { ports.Manager = m; return nil }},
		})
		return ports, func() { _ = manager.Close() }, err
	case onKafka:
		if err := r.startBroker(ctx); err != nil {
			return nil, nil, err
		}
		r.manager.command = append(r.manager.command, "--kafka", r.brokers, "--topic", r.topic("scale"), "--store", r.path("store"))
	}
	return &load.Network{Address: r.manager.addr, Key: r.key}, r.manager.kill, r.manager.startReady(ctx)
}

// await is the package's, and also ends if the load has met a fault.
func (r *rig) await(ctx context.Context, done func() bool) error {
	return await(ctx, func() (bool, error) { return done(), r.load.Err() })
}
