package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/auth"
)

// patience ends a wait for something that is not going to happen.
const patience = 10 * time.Minute

// lab is a folder, a key and some brokers, with which managers and nodes are started and killed.
type lab struct {
	dir, brokers string
	key          auth.Key
	token        string
	started      []*daemon
}

// daemon is a process that can be started again as it was.
type daemon struct {
	command []string
	addr    string
	output  string // The file of what it has said.
	process *os.Process
	ended   chan struct{}
}

// newLab starts a broker unless it is given some.
func newLab(ctx context.Context, brokers string) (*lab, error) {
	l, err := newEmbeddedLab()
	if err != nil {
		return nil, err
	}
	if l.brokers = brokers; brokers == "" {
		if err := l.startBroker(ctx); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

// newEmbeddedLab has no brokers.
func newEmbeddedLab() (_ *lab, err error) {
	dir, err := os.MkdirTemp("", "clew-bench-")
	if err != nil {
		return nil, err
	}
	l := &lab{dir: dir}
	defer func() {
		if err != nil {
			l.close()
		}
	}()
	if err := build(l.path("clew")); err != nil {
		return nil, err
	}
	if l.key, err = auth.ReadOrCreateKey(l.path("cluster.key")); err != nil {
		return nil, err
	}
	token, err := exec.Command(l.path("clew"), "token", "--key-file", l.path("cluster.key"), "--user", "bench", "--admin").Output()
	if err != nil {
		return nil, fmt.Errorf("clew token: %w", err)
	}
	l.token = strings.TrimSpace(string(token))
	return l, auth.WriteSecret(l.path("token"), l.token)
}

func (l *lab) startBroker(ctx context.Context) (err error) {
	if l.brokers, err = freeAddress(); err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(l.brokers)
	broker := l.daemon("kafka", l.brokers, "scripts/kafka", "start", l.path("kafka"), port)
	if err := broker.start(); err != nil {
		return err
	}
	return await(ctx, func() (bool, error) {
		if err := broker.gone(); err != nil {
			return false, err
		}
		_, err := l.openLog(ctx, "ready", true)
		return errors.Is(err, eventlog.ErrNoLog), nil
	})
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) openLog(ctx context.Context, topic string, readOnly bool) (eventlog.Store, error) {
	return eventlog.OpenKafka(ctx, eventlog.KafkaOptions{
		Brokers: strings.Split(l.brokers, ","), Topic: l.topic(topic), ReadOnly: readOnly, Logger: slog.New(slog.DiscardHandler),
	})
}

func (l *lab) topic(name string) string { return filepath.Base(l.dir) + "-" + name }

func (l *lab) daemon(name, addr string, command ...string) *daemon {
	d := &daemon{command: command, addr: addr, output: l.path(name + ".log")}
	l.started = append(l.started, d)
	return d
}

func (l *lab) manager(name, topic string) (*daemon, error) {
	addr, err := freeAddress()
	return l.daemon(name, addr, l.path("clew"), "rm", "--data", l.path(name), "--listen", addr, "--kafka", l.brokers, "--topic", l.topic(topic),
		"--key-file", l.path("cluster.key"), "--store", l.path("store"), "--conf", ""), err
}

func (l *lab) client(managers ...*daemon) (*client.Client, error) {
	return client.New(client.Options{Managers: addresses(managers), Token: l.token, Patience: patience})
}

func addresses(daemons []*daemon) (all []string) {
	for _, d := range daemons {
		all = append(all, d.addr)
	}
	return all
}

func (l *lab) close() {
	for _, d := range l.started {
		d.kill()
	}
	_ = os.RemoveAll(l.dir)
}

// freeAddress returns a loopback port that is free, as is the next, which a broker's controller takes. It lies
// below those that Linux gives to connections, so it is still free at a restart.
func freeAddress() (string, error) {
	for range 100 {
		port := 20000 + 2*rand.IntN(6000)
		first, firstErr := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if firstErr != nil {
			continue
		}
		second, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+1))
		if _ = first.Close(); err == nil {
			return first.Addr().String(), second.Close()
		}
	}
	return "", errors.New("found no free port")
}

func (d *daemon) start() error {
	output, err := os.Create(d.output)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	cmd := exec.Command(d.command[0], d.command[1:]...)
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	d.process, d.ended = cmd.Process, ended
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
	return nil
}

// startReady starts a manager or a node manager, and waits until it says that it is ready.
func (d *daemon) startReady(ctx context.Context) error {
	if err := d.start(); err != nil {
		return err
	}
	return await(ctx, func() (bool, error) { return strings.Contains(d.said(), " is ready"), d.gone() })
}

func (d *daemon) said() string {
	said, _ := os.ReadFile(d.output)
	return string(said)
}

// gone returns an error with the daemon's last words, if it has ended.
func (d *daemon) gone() error {
	select {
	case <-d.ended:
		said := d.said()
		return fmt.Errorf("%q has ended: %s", d.command, said[max(0, len(said)-4000):])
	default:
		return nil
	}
}

func (d *daemon) kill() {
	if d.process != nil {
		_ = d.process.Kill() // It may have ended.
		<-d.ended
	}
}

func await(ctx context.Context, done func() (bool, error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("gave up after %s", patience))
}

// awaitHistory waits until a manager that leads answers queries.
func awaitHistory(ctx context.Context, c *client.Client) error {
	_, err := c.ListApplications(ctx, &api.ListApplicationsRequest{Users: []string{"bench"}})
	return err
}
