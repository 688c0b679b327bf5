package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func TestCheckerRidesOutAHiccupAndGivesUpAfterItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, phases := time.Now(), []string{}
		c := checker{interval: time.Second, timeout: 10 * time.Second, check: func(context.Context) error {
			if second := int(time.Since(began).Seconds()); second < 2 || second == 5 || second == 6 || second >= 10 && second < 15 || second >= 20 {
				return &commandFailure{errors.New("it is down"), "no database"}
			}
			return nil
		}}
		last := api.InstancePhase_INSTANCE_PHASE_UNSPECIFIED
		err := c.run(t.Context(), func(phase api.InstancePhase, detail string) {
			require.NotContains(t, detail, "no database")
			if phase != last {
				last, phases = phase, append(phases, fmt.Sprint(int(time.Since(began).Seconds()), strings.TrimPrefix(phase.String(), "INSTANCE_PHASE")))
			}
		})
		require.Equal(t, []string{"0_STARTING", "2_READY", "12_UNREADY", "15_READY", "22_UNREADY"}, phases)
		require.EqualError(t, err, "was not ready for 10s (ready.timeout): it is down, and wrote:\nno database")
		require.Equal(t, 32, int(time.Since(began).Seconds()))
	})
}

func TestACheckThatHangsFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := checker{interval: time.Second, timeout: time.Minute, check: func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		}}
		require.ErrorContains(t, c.run(t.Context(), func(api.InstancePhase, string) {}), "its check took longer than 5s")
	})
}

func TestHTTPCheckAsksOnlyTheInstance(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/down", http.StatusFound)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	address := server.Listener.Addr().String()
	require.NoError(t, checkHTTP(t.Context(), address, "/moved"))
	require.EqualError(t, checkHTTP(t.Context(), address, "/down?key=secret"), "GET /down is answered with 503")
	require.NoError(t, checkTCP(t.Context(), address))
	server.Close()
	require.EqualError(t, checkHTTP(t.Context(), address, "/"), "nothing listens on "+address)
	require.EqualError(t, checkTCP(t.Context(), address), "nothing listens on "+address)
}

func TestAPortIsGivenOnlyOnce(t *testing.T) {
	ports, release, err := reservePorts([]*api.ServiceComponent_Port{{Name: "any"}, {Name: "fixed", Number: 5432}})
	require.NoError(t, err)
	require.EqualValues(t, 5432, ports["fixed"])
	_, err = claimPort(ports["any"])
	require.ErrorIs(t, err, syscall.EADDRINUSE, "another agent has picked it")

	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", ports["any"]))
	require.NoError(t, err, "the program can bind it")
	defer func() { _ = listener.Close() }()
	release()
	_, err = claimPort(ports["any"])
	require.ErrorIs(t, err, syscall.EADDRINUSE, "a program listens on it")
}

func TestAPortWithNoReadyInstanceHasAnEmptyFile(t *testing.T) {
	t.Chdir(t.TempDir())
	f, err := makeFolder()
	require.NoError(t, err)
	for want, endpoints := range map[string][]*api.ServiceEndpoint{
		"a:1\nb:2\n": {{Component: "db", Port: "sql", Address: "a:1"}, {Component: "db", Port: "admin", Address: "a:9"}, {Component: "db", Port: "sql", Address: "b:2"}},
		"":           nil,
	} {
		require.NoError(t, f.write([]*api.ServiceEndpoint{{Component: "db", Port: "sql", Address: "old:1"}}))
		require.NoError(t, f.write(endpoints))
		content, err := os.ReadFile(filepath.Join(f.path, "db.sql"))
		require.NoError(t, err)
		require.Equal(t, want, string(content))
	}
}

func TestAProgramThatIgnoresTERMIsKilledAfterItsGrace(t *testing.T) {
	t.Chdir(t.TempDir())
	p, err := startProgram((&agent{}).command(t.Context(), []string{"sh", "-c", `trap "" TERM; touch trapped; exec sleep 600`}))
	require.NoError(t, err)
	require.Eventually(t, func() bool { _, err := os.Stat("trapped"); return err == nil }, time.Minute, 10*time.Millisecond)
	p.stop(50 * time.Millisecond)
	status, err := p.status()
	require.Equal(t, 137, status)
	require.EqualError(t, err, "was killed by SIGKILL")
}

func TestAProgramThatCannotStartGetsARemedy(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("crlf", []byte("#!/bin/sh\r\n"), 0o755))
	require.NoError(t, os.WriteFile("bare", []byte("echo\n"), 0o755))
	for program, remedy := range map[string]string{"./crlf": "Windows line ending", "./bare": "starts with #!", "bare": "write ./bare", "no-such-program": "install it"} {
		_, err := startProgram((&agent{}).command(t.Context(), []string{program}))
		require.ErrorContains(t, err, remedy)
	}
}
