package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/hadoop/conf"
)

var labelWithExclusivity = regexp.MustCompile(`^([^()]*?)\s*(?:\(\s*(?:exclusive\s*=\s*((?i:true|false)))?\s*\))?$`)

// parseLabels reads "gpu(exclusive=true),ssd". The manager judges the names.
func parseLabels(list string) (labels []*api.LabelConfig, _ error) {
	for _, item := range conf.SplitCommas(list) {
		parts := labelWithExclusivity.FindStringSubmatch(item)
		if parts == nil {
			return nil, fmt.Errorf("%.100q is not a label; write NAME or NAME(exclusive=false)", item)
		}
		labels = append(labels, &api.LabelConfig{Name: parts[1], Exclusive: !strings.EqualFold(parts[2], "false")})
	}
	if len(labels) == 0 {
		return nil, errors.New("name the labels, as in gpu,ssd")
	}
	return labels, nil
}

func addLabels(call adminCall) error {
	labels, err := parseLabels(call.args[0])
	if err != nil {
		return err
	}
	return call.connection.with(func(manager *client.Client) error {
		_, err := manager.AddLabels(call.command.Context(), &api.AddLabelsRequest{Labels: labels})
		return err
	})
}

func removeLabels(call adminCall) error {
	names := conf.SplitCommas(call.args[0])
	if len(names) == 0 {
		return errors.New("name the labels, as in gpu,ssd")
	}
	return call.connection.with(func(manager *client.Client) error {
		_, err := manager.RemoveLabels(call.command.Context(), &api.RemoveLabelsRequest{Names: names})
		return err
	})
}

// parseNodeLabels reads "node1:8041=gpu node2=", and YARN's older "node1,gpu".
func parseNodeLabels(list string) (map[string]string, error) {
	labels := map[string]string{}
	for _, item := range strings.Fields(list) {
		separator := ","
		if strings.Contains(item, "=") {
			separator = "="
		}
		node, label, _ := strings.Cut(item, separator)
		if label = strings.Trim(label, ","); node == "" || strings.Contains(label, ",") {
			return nil, fmt.Errorf("%.100q does not give a node one label; write NODE=LABEL, or NODE= for none", item)
		}
		labels[strings.TrimSuffix(node, ":0")] = label // Port 0 is every node of the host.
	}
	if len(labels) == 0 {
		return nil, errors.New(`name the nodes and their labels, as in "node1=gpu node2:8041="`)
	}
	return labels, nil
}

func replaceLabels(call adminCall) error {
	labels, err := parseNodeLabels(strings.Join(call.args, " "))
	if err != nil {
		return err
	}
	return call.connection.with(func(manager *client.Client) error {
		_, err := manager.ReplaceNodeLabels(call.command.Context(), &api.ReplaceNodeLabelsRequest{
			Labels: labels, FailOnUnknownNodes: call.command.Flags().Changed("failOnUnknownNodes"),
		})
		return err
	})
}

// parseNodeSize reads "4096 4" or "memory-mb=4Gi,vcores=4,NAME=1", and returns the words that follow.
func parseNodeSize(args []string) (_ *api.Resource, rest []string, _ error) {
	pairs, rest := conf.SplitCommas(args[0]), args[1:]
	if !strings.Contains(args[0], "=") && len(args) > 1 {
		pairs, rest = []string{"memory-mb=" + args[0], "vcores=" + args[1]}, args[2:]
	}
	size := &api.Resource{Named: map[string]int64{}}
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		name, unit := strings.TrimSpace(name), ""
		if name == "memory" || name == "memory-mb" {
			name, unit = "memory-mb", "Mi"
		}
		amount, err := conf.ParseQuantity(strings.TrimSpace(text), unit, unit)
		switch {
		case err != nil || name == "":
			return nil, nil, fmt.Errorf("%.100q is not an amount; give MB and vcores, as in 4096 4, or memory-mb=4Gi,vcores=4", pair)
		case name == "memory-mb":
			size.MemoryMb = amount
		case name == "vcores":
			size.Vcores = amount
		default:
			size.Named[name] = amount
		}
	}
	if size.GetMemoryMb() <= 0 || size.GetVcores() <= 0 {
		return nil, nil, errors.New("a node needs memory and vcores above 0, as in 4096 4")
	}
	return size, rest, nil
}

func updateNodeResource(call adminCall) error {
	size, rest, err := parseNodeSize(call.args[1:])
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		if _, err := strconv.Atoi(rest[0]); err != nil || len(rest) > 1 {
			return fmt.Errorf("%.100q is not a timeout in seconds", strings.Join(rest, " "))
		}
		warn(call.command, "the timeout is ignored: containers run on in a node that has shrunk")
	}
	return call.setNodeSize(size)
}

func resetNodeResource(call adminCall) error { return call.setNodeSize(&api.Resource{}) }

func (call adminCall) setNodeSize(size *api.Resource) error {
	return call.connection.with(func(manager *client.Client) error {
		_, err := manager.UpdateNodeResources(call.command.Context(), &api.UpdateNodeResourcesRequest{Resources: map[string]*api.Resource{call.args[0]: size}})
		return err
	})
}
