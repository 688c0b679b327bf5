package e2e

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

// composeService is a service as `docker compose config` prints it.
type composeService struct {
	Image               string
	NetworkMode         string `json:"network_mode"`
	Entrypoint, Command []string
	Environment         map[string]string
	Networks            map[string]struct{}
	Healthcheck         struct{ Test []string }
	Volumes             []composeVolume
	Ports               []struct {
		HostIP string `json:"host_ip"`
	}
}

type composeVolume struct {
	Type, Source, Target string
	ReadOnly             bool `json:"read_only"`
}

// composeServices has Compose check the file, for which it needs no engine.
func composeServices(t *testing.T) map[string]composeService {
	command := []string{"docker", "compose"}
	if exec.Command("docker", "compose", "version").Run() != nil {
		command = []string{testpeer.Program(t, "docker-compose")}
	}
	var complaints strings.Builder
	cmd := exec.Command(command[0], append(command[1:], "--file", "../compose.yaml", "config", "--format", "json")...)
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	require.NoError(t, err, complaints.String())
	require.Empty(t, complaints.String())
	var project struct{ Services map[string]composeService }
	require.NoError(t, json.Unmarshal(printed, &project))
	require.NotEmpty(t, project.Services)
	return project.Services
}

func TestComposeKeepsPortsOnLoopbackAndSecretsApart(t *testing.T) {
	holders := map[string][]string{}
	for name, service := range composeServices(t) {
		require.NotEqual(t, "host", service.NetworkMode, name)
		for _, port := range service.Ports {
			require.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		if service.Image != "" {
			require.Regexp(t, `:v?\d+\.\d+\.\d+$`, service.Image, "the image is not pinned")
		}
		if name != "tokens" && name != "demo" {
			require.NotEmpty(t, service.Healthcheck.Test, name)
		}
		for _, volume := range service.Volumes {
			if volume.Type == "bind" {
				_, err := os.Stat(volume.Source)
				require.NoError(t, err)
				require.True(t, volume.ReadOnly, volume.Source)
			}
			holders[volume.Source] = append(holders[volume.Source], name)
		}
		for network := range service.Networks {
			holders["network "+network] = append(holders["network "+network], name)
		}
	}
	for secret, want := range map[string][]string{
		"manager":          {"tokens", "manager"},
		"node-token":       {"tokens", "node1", "node2"},
		"prometheus-token": {"tokens", "prometheus"},
		"user-tokens":      {"tokens", "demo"},
		"network log":      {"manager", "kafka"},
	} {
		require.ElementsMatch(t, want, holders[secret], secret)
	}
}

func TestTheImageIsBuiltWithTheModulesGo(t *testing.T) {
	version := regexp.MustCompile(`(?m)^go (\S+)$`).FindStringSubmatch(deployed(t, "go.mod"))[1]
	require.Contains(t, deployed(t, "Dockerfile"), "FROM golang:"+version+"-")
}

// TestComposesCommandsRunTheDemonstration runs clew's own services with no engine: each volume is a folder,
// and each address a loopback port.
func TestComposesCommandsRunTheDemonstration(t *testing.T) {
	t.Parallel()
	services, broker := composeServices(t), testpeer.SharedKafka(t)
	spans, manager := newSpanSink(t), freeAddress(t)
	r := &rehearsal{sandbox: newSandbox(t), services: services, addresses: []string{
		"kafka:9092", broker.Addr, "http://jaeger:4318", spans.URL,
		"manager:8088", manager, "0.0.0.0:8088", manager, "127.0.0.1:8088", manager,
	}}

	require.Contains(t, r.must("config", "check", r.local("manager", "/etc/clew")), "Warnings: 0. Ignored settings: 0.")
	r.serve("manager", "--topic", "compose-"+rand.Text())
	signed := r.launch("tokens").wait()
	require.Zero(t, signed.status, signed.stderr)
	for _, node := range []string{"node1", "node2"} {
		address := freeAddress(t)
		// The image's nodes are not root, so their containers run as they do.
		r.withAddresses("0.0.0.0:8042", address, "127.0.0.1:8042", address).serve(node, "--run-as", r.ownName())
	}
	r.sandbox = r.withEnv("DEMO_PACE=4")
	demo := r.launch("demo")
	eventually(t, "the demonstration has a success, a failure and a preemption", func() bool {
		require.True(t, demo.running(), demo.stderr.String())
		return spans.has("clew", "application", map[string]string{"clew.user": "etl", "clew.queue": "root.prod", "clew.outcome": "succeeded"}) &&
			spans.has("clew", "application", map[string]string{"clew.application.name": "report", "clew.outcome": "failed"}) &&
			spans.has("clew", "container", map[string]string{"clew.user": "analyst", "clew.queue": "root.adhoc", "clew.outcome": "preempted"})
	})

	// Prometheus's token is where its configuration looks, and opens nothing but the metrics.
	const token = "/tokens/prometheus/prometheus.token"
	require.Contains(t, deployed(t, "deploy/prometheus.yml"), "credentials_file: "+token)
	reader := r.withEnv("CLEW_RM=http://"+manager, "CLEW_TOKEN_FILE="+r.local("prometheus", token))
	requireRefused(t, reader.clew("run", "--", "true"), "a user's token")
}

type rehearsal struct {
	*sandbox
	services  map[string]composeService
	addresses []string // Each of compose.yaml, followed by what stands in for it.
}

func (r *rehearsal) withAddresses(more ...string) *rehearsal {
	return &rehearsal{r.sandbox, r.services, slices.Concat(r.addresses, more)}
}

var hostAndPort = regexp.MustCompile(`[\w.]+:\d+`)

// local returns what stands in for one of a service's arguments. It lets no other path or address through.
func (r *rehearsal) local(service, argument string) string {
	for _, volume := range r.services[service].Volumes {
		if rest, inside := strings.CutPrefix(argument, volume.Target); inside && volume.Type == "bind" {
			return volume.Source + rest
		} else if inside {
			require.NoError(r.t, os.MkdirAll(r.path(volume.Source), 0o700))
			return r.path(volume.Source, rest)
		}
	}
	require.False(r.t, filepath.IsAbs(argument), "%s uses %s, which is in none of its volumes", service, argument)
	replaced := strings.NewReplacer(r.addresses...).Replace(argument)
	require.False(r.t, replaced == argument && hostAndPort.MatchString(argument), "%s uses the unknown address %s", service, argument)
	return replaced
}

func (r *rehearsal) launch(name string, more ...string) *process {
	service, words := r.services[name], []string{binary}
	if service.Entrypoint != nil {
		words = nil
	}
	for _, word := range slices.Concat(service.Entrypoint, service.Command, more) {
		words = append(words, r.local(name, word))
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = r.dir, append(slices.Clone(r.env), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	for variable, value := range service.Environment {
		cmd.Env = append(cmd.Env, variable+"="+r.local(name, value))
	}
	return r.startCommand(cmd)
}

// serve starts a service, and waits until the URL of its health check answers.
func (r *rehearsal) serve(name string, more ...string) {
	check := r.services[name].Healthcheck.Test
	r.launch(name, more...).awaitHealthy(r.local(name, check[len(check)-1]))
}
