package nm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/nm"
)

func TestEachContainerHasItsOwnGPUsAlsoAcrossARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Capacity, r.options.GPUs = &api.Resource{MemoryMb: 8192, Vcores: 8, Named: map[string]int64{nm.GPUResource: 3}}, []int{7, 2, 4}
	kill := r.startProcess(self(t), nil)
	want := func(count int64, counted bool) func(*api.Claims) {
		return func(c *api.Claims) {
			c.Resource.Named, c.MemoryOnly = map[string]int64{nm.GPUResource: count}, !counted
		}
	}
	spec := sh(`echo "[$CUDA_VISIBLE_DEVICES]" $CUDA_DEVICE_ORDER; ` + untilReleased)
	spec.Environment = map[string]string{"CUDA_VISIBLE_DEVICES": "0"}
	given := func(id string) string {
		var output []byte
		eventually(t, func() bool {
			output, _ = os.ReadFile(filepath.Join(r.logDir(id), "stdout"))
			return len(output) > 0
		})
		return strings.TrimSuffix(string(output), " PCI_BUS_ID\n")
	}
	first := r.launch(spec, want(1, true))
	require.Equal(t, "[2]", given(first))
	second := r.launch(spec, want(1, true))
	require.Equal(t, "[4]", given(second))
	require.Equal(t, "[]", given(r.launch(spec)))
	r.release(first)
	r.exit(first)

	kill()
	r.startNode()
	require.Equal(t, "[2,7]", given(r.launch(spec, want(2, true))))

	// A policy that counts only memory may grant more than are free.
	waiting := r.launch(&api.LaunchSpec{Shell: []string{`echo [{{CUDA_VISIBLE_DEVICES}}] PCI_BUS_ID`}, Environment: spec.GetEnvironment()}, want(1, false))
	require.Zero(t, r.exit(r.launch(sh("true"))).GetStatus())
	r.release(second)
	require.Equal(t, "[4]", given(waiting))
	require.Contains(t, r.try(r.grant(spec, want(4, false))).GetMessage(), "has only")
}
