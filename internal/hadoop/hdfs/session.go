package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	library "github.com/colinmarc/hdfs/v2"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/fetch"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/text"
)

const (
	// A lone name node gets little time, so that a mistyped address fails soon. A name service gets a failover's.
	lonePatience     = 2 * time.Second
	failoverPatience = 90 * time.Second
	// nameNodeStall leaves a name service the time to turn from one that hangs.
	nameNodeStall = 30 * time.Second
	// dataNodeStall is well above the 30 s between an idle writer's heartbeats.
	dataNodeStall = 2 * time.Minute
	// linger lets a run of calls share a connection, and leaves none open after it.
	linger = 200 * time.Millisecond
)

// session is one of the library's clients. That takes no context, is not safe to share, and after a
// fault shuns a name node for seconds; so each piece of work has one to itself, and a fault ends it.
type session struct {
	*library.Client
	user   string
	ctx    context.Context // Its connections close when this ends.
	cancel context.CancelFunc
	direct net.Conn // For call.
	expiry *time.Timer

	mu       sync.Mutex
	nameNode string // The one last dialled.
}

func (s *session) dial(address string, stall time.Duration) (net.Conn, error) {
	conn, err := fetch.Dialer{Check: fetch.CheckAddress, Stall: stall}.DialContext(s.ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return sessionConn{conn, context.AfterFunc(s.ctx, func() { _ = conn.Close() })}, nil
}

type sessionConn struct {
	net.Conn
	forget func() bool
}

func (c sessionConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

func (s *session) activeNameNode() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nameNode
}

func (s *session) close() {
	s.cancel()
	if s.Client != nil {
		_ = s.Close() // Its connection is closed already.
	}
}

// lease is a session that is in use, and ends with its user's context.
type lease struct {
	*session
	from   *FileSystem
	ctx    context.Context
	detach func() bool
}

func (f *FileSystem) lease(ctx context.Context) (l lease, err error) {
	f.mu.Lock()
	s, nameNodes := f.idle, slices.Clone(f.nameNodes)
	f.idle = nil
	f.mu.Unlock()
	if s != nil && s.expiry.Stop() {
		return lease{s, f, ctx, context.AfterFunc(ctx, s.cancel)}, nil
	}
	s = &session{user: f.user}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	l = lease{s, f, ctx, context.AfterFunc(ctx, s.cancel)}
	s.Client, err = library.NewClient(library.ClientOptions{
		Addresses: nameNodes, User: f.user, UseDatanodeHostname: f.byHostName, DatanodeRecovery: true,
		NamenodeDialFunc: func(_ context.Context, _, address string) (net.Conn, error) {
			s.mu.Lock()
			s.nameNode = address
			s.mu.Unlock()
			conn, err := s.dial(address, nameNodeStall)
			if err != nil {
				return nil, err
			}
			return &nameNodeConn{Conn: conn, ctx: s.ctx}, nil
		},
		DatanodeDialFunc: func(_ context.Context, _, address string) (net.Conn, error) { return s.dial(address, dataNodeStall) },
	})
	return l, err
}

// end gives the session back. After a fault, the name node that it used is the last to be tried.
func (l lease) end(err error) {
	f, used := l.from, l.activeNameNode()
	sound := l.detach() && !api.Retryable(err) && l.Client != nil
	f.mu.Lock()
	if i := slices.Index(f.nameNodes, used); i >= 0 && l.ctx.Err() == nil {
		if !sound {
			i++
		}
		f.nameNodes = slices.Concat(f.nameNodes[i:], f.nameNodes[:i])
	}
	kept := sound && (f.idle == nil || f.idle.ctx.Err() != nil)
	if kept {
		f.idle, l.expiry = l.session, time.AfterFunc(linger, l.close)
	}
	f.mu.Unlock()
	if !kept {
		l.close()
	}
}

// begin runs work until it succeeds, fails for good, or patience is over. On success the caller ends the lease.
func (f *FileSystem) begin(ctx context.Context, path string, work func(*session) error) (l lease, err error) {
	err = rpc.Retry(ctx, f.patience, func() (err error) {
		if l, err = f.lease(ctx); err == nil {
			err = guarded(func() error { return work(l.session) })
		}
		if err = l.explain(path, err); err != nil {
			l.end(err)
		}
		return err
	})
	return l, err
}

func (f *FileSystem) do(ctx context.Context, path string, work func(*session) error) error {
	l, err := f.begin(ctx, path, work)
	if err == nil {
		l.end(nil)
	}
	return err
}

// remoteError is Java's exception, from the library or from call.
type remoteError interface {
	error
	Exception() string
	Message() string
}

var exceptions = map[string]error{
	"FileNotFoundException": fs.ErrNotExist, "AccessControlException": fs.ErrPermission, "FileAlreadyExistsException": fs.ErrExist,
	"ParentNotDirectoryException": syscall.ENOTDIR,
}

var passingExceptions = []string{"StandbyException", "ObserverRetryOnActiveException", "RetriableException", "SafeModeException"}

// refusal is a fault that this package found, and that another try would find again.
type refusal string

func (r refusal) Error() string { return string(r) }

// explain names the file and the cause. Whatever is not an answer of HDFS's is taken for a fault that may pass.
func (l lease) explain(path string, err error) error {
	if err == nil {
		return nil
	} else if l.ctx.Err() != nil {
		return l.ctx.Err()
	}
	where := l.from.URL(path)
	if inner, wrapped := errors.AsType[*fs.PathError](err); wrapped {
		err = inner.Err
	}
	remote, answered := errors.AsType[remoteError](err)
	if answered {
		class := remote.Exception()[strings.LastIndexByte(remote.Exception(), '.')+1:]
		words, _, _ := strings.Cut(remote.Message(), "\n") // A stack trace follows.
		if err = exceptions[class]; err == nil {
			err = errors.New(text.Line(text.Cut(words, 1000)))
		}
		answered = !slices.Contains(passingExceptions, class)
	}
	_, own := errors.AsType[refusal](err)
	switch {
	case err == fs.ErrPermission: //nolint:errorlint // A socket's EACCES is no answer of HDFS's.
		return fmt.Errorf("%s: %w for %s", where, err, l.user)
	case answered, own, slices.Contains([]error{fs.ErrNotExist, fs.ErrExist, fs.ErrInvalid, syscall.ENOTEMPTY}, err):
		return fmt.Errorf("%s: %w", where, err)
	}
	return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "%s is out of reach: %s", where, text.Line(text.Cut(err.Error(), 1000)))
}
