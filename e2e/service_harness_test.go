package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

// serviceExample copies an example into the sandbox, and returns the path of its file.
func (c *testCluster) serviceExample(name string) string {
	testpeer.Program(c.t, "python3")
	require.NoError(c.t, os.CopyFS(c.path(name), os.DirFS(filepath.Join("..", "examples", "service", name))))
	return c.path(name, "service.yaml")
}

func (c *testCluster) editFile(path, old, replacement string) {
	c.t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(c.t, err)
	require.Contains(c.t, string(content), old)
	require.NoError(c.t, os.WriteFile(path, []byte(strings.Replace(string(content), old, replacement, 1)), 0o644))
}

// service runs `clew service` with --json, and returns the status that it prints.
func (c *testCluster) service(args ...string) *api.ServiceStatus {
	c.t.Helper()
	status := &api.ServiceStatus{}
	require.NoError(c.t, protojson.Unmarshal([]byte(c.must(slices.Concat([]string{"service"}, args, []string{"--json"})...)), status))
	return status
}

func (c *testCluster) awaitService(name, what string, holds func(*api.ServiceStatus) bool) (status *api.ServiceStatus) {
	c.t.Helper()
	eventually(c.t, what, func() bool {
		status = c.service("status", name)
		return holds(status)
	})
	return status
}

func serviceInstances(status *api.ServiceStatus) (all []*api.ServiceStatus_Instance) {
	for _, component := range status.GetComponents() {
		all = append(all, component.GetInstances()...)
	}
	return all
}

func serviceContainers(status *api.ServiceStatus) (ids []string) {
	for _, instance := range serviceInstances(status) {
		ids = append(ids, instance.GetContainerId())
	}
	return ids
}

// pidsOf returns the sandbox's processes that have a text in their environment.
func (c *testCluster) pidsOf(text string) []int {
	return slices.DeleteFunc(c.processes(), func(pid int) bool {
		environment, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
		return !strings.Contains(string(environment), text)
	})
}

func (c *testCluster) signalContainer(id string, signal syscall.Signal) {
	c.t.Helper()
	pids := c.pidsOf("CONTAINER_ID=" + id)
	require.NotEmpty(c.t, pids)
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // It may have gone with its parent.
	}
}

// killServiceMaster returns once the next attempt has registered.
func (c *testCluster) killServiceMaster(id string) {
	c.t.Helper()
	attempts := c.report(id).GetApplication().GetAttempts()
	c.signalContainer(attempts[len(attempts)-1].GetMasterContainerId(), syscall.SIGKILL)
	eventually(c.t, "the next master has registered", func() bool {
		now := c.report(id).GetApplication().GetAttempts()
		return len(now) > len(attempts) && now[len(attempts)].GetRegisteredMs() != 0
	})
}

func fetchFromService(ctx context.Context, method, url, body string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s", method, url, response.Status)
	}
	return string(answer), err
}

// serviceClient is a load balancer with no retries: it follows the endpoints, and sends requests to each in turn.
type serviceClient struct {
	c        *testCluster
	follower *process
	stop     func()

	mu       sync.Mutex
	answers  map[string]int
	failures []string
}

func (c *testCluster) startServiceClient(lookup ...string) *serviceClient {
	s := &serviceClient{c: c, answers: map[string]int{}, follower: c.start(slices.Concat([]string{"service", "endpoints", "--follow"}, lookup)...)}
	eventually(c.t, "the endpoints are known", func() bool { return len(s.addresses()) > 0 })
	ctx, cancel := context.WithCancel(c.t.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for turn := 0; ctx.Err() == nil; turn++ {
			s.send(context.WithoutCancel(ctx), turn)
			time.Sleep(10 * time.Millisecond)
		}
	})
	s.stop = func() {
		cancel()
		sending.Wait()
	}
	c.t.Cleanup(s.stop)
	return s
}

// lists returns every whole list so far. An empty line ends each.
func (s *serviceClient) lists() (lists [][]string) {
	var list []string
	for line := range strings.Lines(s.follower.stdout.String()) {
		if line == "\n" {
			lists, list = append(lists, list), nil
		} else {
			list = append(list, strings.TrimSpace(line))
		}
	}
	return lists
}

func (s *serviceClient) addresses() []string {
	if lists := s.lists(); len(lists) > 0 {
		return lists[len(lists)-1]
	}
	return nil
}

func (s *serviceClient) send(ctx context.Context, turn int) {
	answer, err := "", fmt.Errorf("no endpoint is listed")
	if addresses := s.addresses(); len(addresses) > 0 {
		answer, err = fetchFromService(ctx, http.MethodGet, "http://"+addresses[turn%len(addresses)]+"/", "")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answers[strings.TrimSpace(answer)]++; err != nil {
		s.failures = append(s.failures, err.Error())
	}
}

// awaitAnswers waits until each of some answers has come anew, and demands that no request has ever failed.
func (s *serviceClient) awaitAnswers(answers ...string) {
	s.c.t.Helper()
	s.mu.Lock()
	clear(s.answers)
	s.mu.Unlock()
	eventually(s.c.t, fmt.Sprintf("the answers are %q", answers), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		require.Empty(s.c.t, s.failures)
		return !slices.ContainsFunc(answers, func(answer string) bool { return s.answers[answer] == 0 })
	})
}
