package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/nm"
)

const (
	discoveryProgram = "nvidia-smi"
	// discoveryTimeout leaves time to wake several idle GPUs.
	discoveryTimeout = 30 * time.Second
)

// findGPUs returns the indices of the machine's GPUs that nodes may offer.
func findGPUs(ctx context.Context, settings config.GPUs, logger *slog.Logger) ([]int, error) {
	if len(settings.Indices) > 0 {
		return settings.Indices, nil
	}
	program := cmp.Or(settings.Program, discoveryProgram)
	if info, err := os.Stat(settings.Program); err == nil && info.IsDir() {
		program = filepath.Join(program, discoveryProgram)
	}
	indices, err := askForGPUs(ctx, program)
	switch {
	case err == nil:
		return indices, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case settings.Required || settings.Program != "":
		return nil, fmt.Errorf("cannot discover GPUs with %s: %w; mend that, or list them in yarn.nodemanager.resource-plugins.gpu.allowed-gpu-devices", program, err)
	case !errors.Is(err, exec.ErrNotFound):
		logger.Warn("no GPUs were discovered", "program", program, "error", err)
	}
	return nil, nil
}

func askForGPUs(ctx context.Context, program string) (indices []int, err error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, "--query-gpu=index,uuid", "--format=csv,noheader")
	command.WaitDelay = time.Second
	output, err := command.Output()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("it did not end in %s", discoveryTimeout)
	} else if output = bytes.TrimSpace(output); err != nil && len(output) > 0 { // It complains on standard output.
		return nil, fmt.Errorf("%w: %.300q", err, output)
	}
	for line := range strings.Lines(string(output)) {
		text, uuid, _ := strings.Cut(line, ", ")
		index, err := strconv.Atoi(text)
		if err != nil || !strings.HasPrefix(uuid, "GPU-") {
			return nil, fmt.Errorf("it printed %.300q, which is not a GPU's index and UUID", strings.TrimSpace(line))
		}
		indices = append(indices, index)
	}
	return indices, err
}

// withGPUs gives one of a number of nodes on this machine, counted from 0, its own of the GPUs that were
// found. A number in its capacity says how many; with none found, it is taken on trust.
func withGPUs(options nm.Options, found []int, node, nodes int) (nm.Options, error) {
	wanted, stated := options.Capacity.GetNamed()[nm.GPUResource]
	count := int(wanted)
	switch {
	case !stated:
		options.GPUs = found[node*len(found)/nodes : (node+1)*len(found)/nodes]
	case wanted > nm.MaxGPUs: // The node says so.
		return options, nil
	case len(found) == 0:
		for index := range count {
			options.GPUs = append(options.GPUs, node*count+index)
		}
	case count*nodes > len(found):
		return options, fmt.Errorf("%d of %s are offered, and this machine has %d; offer fewer, or leave the number out", count*nodes, nm.GPUResource, len(found))
	default:
		options.GPUs = found[node*count : (node+1)*count]
	}
	if len(options.GPUs) > 0 {
		options.Capacity = proto.CloneOf(options.Capacity)
		if options.Capacity.Named == nil {
			options.Capacity.Named = map[string]int64{}
		}
		options.Capacity.Named[nm.GPUResource] = int64(len(options.GPUs))
	}
	return options, nil
}
