package supervisor

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// lockRetry paces the wait for a supervisor that is on its way out.
	lockRetry = 5 * time.Millisecond
	// closeWait bounds each wait in Close, in case the supervisor is paused.
	closeWait = 2 * time.Second
)

// Client is a node manager's connection to its supervisor. Start, Stop and
// Forget never block; if the connection breaks, the next Attach tells what took effect.
type Client struct {
	Pid      int  // The supervisor's.
	Isolates bool // It obeys a command's account and limits.
	Signals  bool // It obeys Signal.
	conn     net.Conn
	decoder  *gob.Decoder
	requests *sender[request]
	pings    atomic.Int32 // Since it last spoke.
	use      atomic.Pointer[Use]
	exited   chan struct{} // Nil unless this process started the supervisor.
}

// Attach connects to the supervisor of dir, an absolute path, and returns every
// container that it knows. If there is none it starts command, which must call
// Main with the arguments that Attach appends.
func Attach(ctx context.Context, dir string, command []string) (*Client, []Status, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = folder.Close() }()
	// A socket's path holds 108 bytes; this one is short however deep dir is.
	socket := fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketName)

	lock, err := os.OpenFile(filepath.Join(dir, lockName), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = lock.Close() }()
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return spawn(ctx, dir, socket, lock, command)
		} else if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, nil, fmt.Errorf("lock %s: %w", lock.Name(), err)
		}
		if conn, err := net.Dial("unix", socket); err == nil {
			client, containers, err := greet(ctx, conn)
			if err == nil || errors.Is(err, errVersion) {
				return client, containers, err
			}
		}
		select {
		case <-time.After(lockRetry):
		case <-ctx.Done():
			return nil, nil, fmt.Errorf("the supervisor that holds %s does not answer: %w", lock.Name(), ctx.Err())
		}
	}
}

// Running reports whether dir has a supervisor.
func Running(dir string) bool {
	lock, err := os.Open(filepath.Join(dir, lockName))
	if err != nil {
		return false
	}
	defer func() { _ = lock.Close() }()
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
}

// spawn hands the new supervisor the lock and a listener that already has this
// connection waiting, so that neither side polls for the other.
func spawn(ctx context.Context, dir, socket string, lock *os.File, command []string) (*Client, []Status, error) {
	_ = os.Remove(socket)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		return nil, nil, fmt.Errorf("create the supervisor's socket in %s: %w", dir, err)
	}
	listener.SetUnlinkOnClose(false)
	conn, err := net.Dial("unix", socket)
	if err != nil {
		_ = listener.Close()
		return nil, nil, err
	}
	cmd, err := startProcess(dir, listener, lock, command)
	_ = listener.Close() // Now the connection breaks if the supervisor ends.
	if err != nil {
		_ = conn.Close()
		return nil, nil, fmt.Errorf("start the supervisor: %w", err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	client, containers, err := greet(ctx, conn)
	if err != nil {
		_ = cmd.Process.Kill()
		<-exited
		return nil, nil, fmt.Errorf("the supervisor %q did not start (see %s): %w", command, filepath.Join(dir, logName), err)
	}
	client.exited = exited
	return client, containers, nil
}

func startProcess(dir string, listener *net.UnixListener, lock *os.File, command []string) (*exec.Cmd, error) {
	listenerFile, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer func() { _ = listenerFile.Close() }()
	log, err := os.OpenFile(filepath.Join(dir, logName), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Args = append(cmd.Args, dir)
	// Its work is serial; more processors would only add threads and memory.
	cmd.Env = append(os.Environ(), roleVariable+"=1", "GOMAXPROCS=2")
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{listenerFile, lock} // listenerFD and lockFD.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, cmd.Start()
}

var errVersion = errors.New("written by another release of clew: run that release until the node has no containers")

func greet(ctx context.Context, conn net.Conn) (*Client, []Status, error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	c := &Client{conn: conn, decoder: gob.NewDecoder(conn), requests: newSender[request]()}
	var h hello
	err := c.decoder.Decode(&h)
	if err == nil && h.Version != formatVersion {
		err = fmt.Errorf("supervisor %d speaks version %d, %w", h.Pid, h.Version, errVersion)
	}
	if err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	c.Pid, c.Isolates, c.Signals = h.Pid, h.Isolates, h.Signals
	go c.requests.run(gob.NewEncoder(conn))
	return c, h.Containers, nil
}

// Start forks a container, unless the supervisor already knows its id.
func (c *Client) Start(command Command) { c.requests.send(request{Start: &command}) }

// Stop sends TERM to a container's processes, and KILL to those left after grace.
func (c *Client) Stop(id string, grace time.Duration) {
	c.requests.send(request{Stop: &stopRequest{ID: id, Grace: grace}})
}

// Signal sends a signal to each of a container's processes, once.
func (c *Client) Signal(id string, signal syscall.Signal) {
	c.requests.send(request{Signal: &signalRequest{ID: id, Signal: signal}})
}

// Forget drops an ended container. Record its exit durably first.
func (c *Client) Forget(id string) { c.requests.send(request{Forget: id}) }

// Next waits for a container to start or end. An error means that the connection is gone.
func (c *Client) Next() (Status, error) {
	for {
		var status Status
		err := c.decoder.Decode(&status)
		c.pings.Store(0)
		if err != nil || status.ID != "" {
			return status, err
		}
		c.use.Store(status.Use)
	}
}

// Ping asks for a sign of life, and returns how many times in a row that has been in vain. Next takes the answers.
func (c *Client) Ping() (unanswered int) {
	if unanswered = int(c.pings.Add(1)) - 1; unanswered == 0 {
		c.requests.send(request{Ping: true})
	}
	return unanswered
}

// Use returns the answer to the last ping.
func (c *Client) Use() Use {
	if use := c.use.Load(); use != nil {
		return *use
	}
	return Use{}
}

// Inherited reports whether another process started the supervisor, which may then be of another release.
func (c *Client) Inherited() bool { return c.exited == nil }

// Close sends what is queued and detaches. Containers go on running.
func (c *Client) Close() {
	_ = c.conn.SetWriteDeadline(time.Now().Add(closeWait))
	c.requests.close()
	<-c.requests.done
	_ = c.conn.Close()
}

// AwaitExit, after Close, gives a supervisor that this process started and that
// has no containers the time to end.
func (c *Client) AwaitExit() {
	if c.exited == nil {
		return
	}
	select {
	case <-c.exited:
	case <-time.After(closeWait):
	}
}
