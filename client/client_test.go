package client_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/rpc"
)

const patience = 100 * time.Millisecond

var errBusy = api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "busy")

// manager answers from its fields.
type manager struct {
	apiconnect.UnimplementedClientServiceHandler
	issued    atomic.Int32
	submit    func(*api.SubmitApplicationRequest) error
	events    func(context.Context, *api.StreamEventsRequest, func(slot uint64)) error
	log       func(*api.ReadLogRequest, func(data string, next int64)) error
	files     http.HandlerFunc
	downUntil atomic.Int64 // Connections break until then, in Unix nanoseconds.
}

func (m *manager) goDown() { m.downUntil.Store(time.Now().Add(4 * patience).UnixNano()) }

func (m *manager) serve(t *testing.T) string {
	mux := http.NewServeMux()
	mux.Handle(apiconnect.NewClientServiceHandler(m, rpc.HandlerOptions()))
	mux.HandleFunc("/files/{sum}", func(w http.ResponseWriter, r *http.Request) { m.files(w, r) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if time.Now().UnixNano() < m.downUntil.Load() {
			panic(http.ErrAbortHandler)
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func dial(t *testing.T, urls ...string) *client.Client {
	c, err := client.New(client.Options{Managers: urls, Patience: patience})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func (m *manager) NewApplication(context.Context, *connect.Request[api.NewApplicationRequest]) (*connect.Response[api.NewApplicationResponse], error) {
	return connect.NewResponse(&api.NewApplicationResponse{ApplicationId: fmt.Sprint("application_1_", m.issued.Add(1))}), nil
}

func (m *manager) SubmitApplication(_ context.Context, r *connect.Request[api.SubmitApplicationRequest]) (*connect.Response[api.SubmitApplicationResponse], error) {
	return connect.NewResponse(&api.SubmitApplicationResponse{}), m.submit(r.Msg)
}

func (m *manager) ListContainers(_ context.Context, r *connect.Request[api.ListContainersRequest]) (*connect.Response[api.ListContainersResponse], error) {
	pages := map[string]*api.ListContainersResponse{
		"":      {Containers: []*api.Container{{Id: "a"}, {Id: "b"}}, NextPageToken: "empty"},
		"empty": {NextPageToken: "last"},
		"last":  {Containers: []*api.Container{{Id: "c"}}},
	}
	if r.Msg.GetApplicationId() != "known" {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "no such application")
	}
	return connect.NewResponse(pages[r.Msg.GetPageToken()]), nil
}

func (m *manager) StreamEvents(ctx context.Context, r *connect.Request[api.StreamEventsRequest], out *connect.ServerStream[api.StreamEventsResponse]) error {
	return m.events(ctx, r.Msg, func(slot uint64) { _ = out.Send(&api.StreamEventsResponse{Slot: slot, Events: []*api.Event{{}}}) })
}

func (m *manager) ReadLog(_ context.Context, r *connect.Request[api.ReadLogRequest], out *connect.ServerStream[api.ReadLogResponse]) error {
	return m.log(r.Msg, func(data string, next int64) {
		_ = out.Send(&api.ReadLogResponse{Data: []byte(data), NextOffset: next})
	})
}

func slots(t *testing.T, c *client.Client, request *api.StreamEventsRequest) (seen []uint64) {
	for commit, err := range c.Events(t.Context(), request) {
		require.NoError(t, err)
		seen = append(seen, commit.GetSlot())
	}
	return seen
}

func TestSubmitAgainKeepsItsID(t *testing.T) {
	var healthy atomic.Bool
	m := &manager{submit: func(*api.SubmitApplicationRequest) error {
		if !healthy.Load() {
			return errBusy
		}
		return nil
	}}
	c, submission := dial(t, m.serve(t)), &api.Submission{}
	_, err := c.Submit(t.Context(), submission, nil)
	require.Equal(t, api.ErrorKind_ERROR_KIND_UNAVAILABLE, api.KindOf(err))
	healthy.Store(true)
	_, err = c.Submit(t.Context(), submission, nil)
	require.NoError(t, err)
	require.Equal(t, "application_1_1", submission.GetApplicationId())
	require.EqualValues(t, 1, m.issued.Load())
}

func TestUnreachableManagerNamesTheRemedyAndTheNextIsTried(t *testing.T) {
	down := &manager{}
	down.downUntil.Store(time.Now().Add(time.Hour).UnixNano())
	url := down.serve(t)
	_, callErr := dial(t, url).NewApplication(t.Context(), &api.NewApplicationRequest{})
	for _, err := range []error{callErr, dial(t, url).ReadLog(t.Context(), &api.ReadLogRequest{Follow: true}, io.Discard)} {
		require.Equal(t, api.ErrorKind_ERROR_KIND_UNREACHABLE, api.KindOf(err))
		require.ErrorContains(t, err, url)
		require.ErrorContains(t, err, "clew up")
	}
	_, err := dial(t, url, (&manager{}).serve(t)).NewApplication(t.Context(), &api.NewApplicationRequest{})
	require.NoError(t, err)
}

func TestTextThatIsNotUTF8IsNotBlamedOnTheManager(t *testing.T) {
	c := dial(t, (&manager{}).serve(t))
	_, callErr := c.Submit(t.Context(), &api.Submission{Name: "caf\xe9"}, nil)
	for _, err := range []error{callErr, c.ReadLog(t.Context(), &api.ReadLogRequest{File: "\xff"}, io.Discard)} {
		require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(err))
		require.ErrorContains(t, err, "not UTF-8")
	}
}

func TestPagesAreWalkedToTheEnd(t *testing.T) {
	c := dial(t, (&manager{}).serve(t))
	walk := func(id string) (ids []string, last error) {
		for container, err := range c.Containers(t.Context(), id) {
			ids, last = append(ids, container.GetId()), err
		}
		return ids, last
	}
	ids, err := walk("known")
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b", "c"}, ids)
	_, err = walk("unknown")
	require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, api.KindOf(err))
}

func TestEventsResumeAfterAnOutageLongerThanThePatience(t *testing.T) {
	m := &manager{}
	m.events = func(_ context.Context, request *api.StreamEventsRequest, send func(uint64)) error {
		send(request.GetAfterSlot() + 1)
		if request.GetAfterSlot() == 6 {
			return nil
		}
		m.goDown()
		panic(http.ErrAbortHandler)
	}
	request := &api.StreamEventsRequest{AfterSlot: 4}
	require.Equal(t, []uint64{5, 6, 7}, slots(t, dial(t, m.serve(t)), request))
	require.EqualValues(t, 4, request.GetAfterSlot())
}

func TestStreamWaitsForAManagerThatHasAnsweredBefore(t *testing.T) {
	m := &manager{events: func(_ context.Context, _ *api.StreamEventsRequest, send func(uint64)) error { send(1); return nil }}
	c := dial(t, m.serve(t))
	_, err := c.NewApplication(t.Context(), &api.NewApplicationRequest{})
	require.NoError(t, err)
	m.goDown()
	require.Equal(t, []uint64{1}, slots(t, c, &api.StreamEventsRequest{}))
}

func TestQuietStreamOutlivesARestart(t *testing.T) {
	t.Parallel()
	var once sync.Once
	m := &manager{}
	m.events = func(_ context.Context, _ *api.StreamEventsRequest, send func(uint64)) error {
		once.Do(func() {
			time.Sleep(3 * time.Second) // The quiet is what is tested.
			m.goDown()
			panic(http.ErrAbortHandler)
		})
		send(1)
		return nil
	}
	require.Equal(t, []uint64{1}, slots(t, dial(t, m.serve(t)), &api.StreamEventsRequest{Follow: true}))
}

func TestLeavingTheLoopEndsAFollowedStream(t *testing.T) {
	ended := make(chan struct{})
	m := &manager{events: func(ctx context.Context, _ *api.StreamEventsRequest, send func(uint64)) error {
		send(1)
		<-ctx.Done()
		close(ended)
		return nil
	}}
	for _, err := range dial(t, m.serve(t)).Events(t.Context(), &api.StreamEventsRequest{Follow: true}) {
		require.NoError(t, err)
		break
	}
	<-ended
}

type fullDisk struct{}

var errFull = errors.New("disk full")

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestReadLogResumesByOffset(t *testing.T) {
	const log = "0123456789"
	m := &manager{log: func(request *api.ReadLogRequest, send func(string, int64)) error {
		from := (request.GetOffset() + 10) % 10
		if send(log[from:from+2], from+2); from+2 < 10 {
			return errBusy
		}
		return nil
	}}
	c := dial(t, m.serve(t))
	var out bytes.Buffer
	require.NoError(t, c.ReadLog(t.Context(), &api.ReadLogRequest{Offset: -6}, &out))
	require.Equal(t, "456789", out.String())
	require.ErrorIs(t, c.ReadLog(t.Context(), &api.ReadLogRequest{}, fullDisk{}), errFull)
}

func TestUploadSendsContentOnceAndAgainAfterAFault(t *testing.T) {
	var stored sync.Map
	var puts atomic.Int32
	m := &manager{files: func(w http.ResponseWriter, r *http.Request) {
		if _, there := stored.Load(r.PathValue("sum")); r.Method == http.MethodHead && !there {
			w.WriteHeader(http.StatusNotFound)
		} else if r.Method == http.MethodPut {
			body, _ := io.ReadAll(r.Body)
			if puts.Add(1) == 1 {
				http.Error(w, "starting", http.StatusServiceUnavailable)
				return
			}
			stored.Store(r.PathValue("sum"), string(body))
		}
	}}
	c, err := client.New(client.Options{Managers: []string{m.serve(t)}})
	require.NoError(t, err)
	for i, test := range []struct {
		content string
		mode    os.FileMode
		puts    int32
	}{{"#!/bin/sh\n", 0o755, 2}, {"#!/bin/sh\n", 0o644, 2}, {"", 0o644, 3}} {
		name := "a b" + strconv.Itoa(i)
		path, sum := filepath.Join(t.TempDir(), name), fmt.Sprintf("%x", sha256.Sum256([]byte(test.content)))
		require.NoError(t, os.WriteFile(path, []byte(test.content), test.mode))
		file, err := c.Upload(t.Context(), path)
		require.NoError(t, err)
		require.Equal(t, []string{name, name, "upload:" + sum}, []string{file.GetName(), file.GetSourceName(), file.GetUrl()})
		require.Equal(t, test.mode == 0o755, file.GetExecutable())
		require.EqualValues(t, len(test.content), file.GetSizeBytes())
		content, _ := stored.Load(sum)
		require.Equal(t, test.content, content)
		require.Equal(t, test.puts, puts.Load())
	}
}

func TestUploadSaysWhatIsWrong(t *testing.T) {
	m := &manager{files: func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the token expired", http.StatusUnauthorized)
	}}
	c, dir := dial(t, m.serve(t)), t.TempDir()
	path := filepath.Join(dir, "input")
	for bad, words := range map[string]string{path: "does not exist", dir: "is a folder", os.DevNull: "not a regular file"} {
		_, err := c.Upload(t.Context(), bad)
		require.ErrorContains(t, err, words)
	}
	require.NoError(t, os.WriteFile(path, make([]byte, 8<<20), 0o600))
	_, err := c.Upload(t.Context(), path)
	require.EqualError(t, err, "the token expired")
	require.Equal(t, api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, api.KindOf(err))
}

func TestUploadDoesNotReadWhatItWillNotSend(t *testing.T) {
	c, path := dial(t, (&manager{}).serve(t)), filepath.Join(t.TempDir(), "sparse")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, 1<<40))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := c.Upload(ctx, path)
	require.ErrorContains(t, err, "the limit is 4294967296 (4 GiB)")

	require.NoError(t, os.Truncate(path, rpc.MaxUploadBytes))
	_, err = c.Upload(ctx, path)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "reading")
}
