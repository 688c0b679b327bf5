package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/cluster"
)

func TestLabelsAreReadAsYARNWritesThem(t *testing.T) {
	labels, err := parseLabels("gpu, ssd( exclusive = FALSE ),big(exclusive=true),odd()")
	require.NoError(t, err)
	var got []string
	for _, label := range labels {
		got = append(got, fmt.Sprint(label.GetName(), " ", label.GetExclusive()))
	}
	require.Equal(t, []string{"gpu true", "ssd false", "big true", "odd true"}, got)
	for _, bad := range []string{"", ",", "gpu(shared=true)", "gpu(exclusive=maybe)", "gpu("} {
		_, err := parseLabels(bad)
		require.Error(t, err, bad)
	}

	byNode, err := parseNodeLabels("a:8041=gpu  b= c,ssd d:0=big e")
	require.NoError(t, err)
	require.Equal(t, map[string]string{"a:8041": "gpu", "b": "", "c": "ssd", "d": "big", "e": ""}, byNode)
	for _, bad := range []string{"", "a=gpu,ssd", "=gpu"} {
		_, err := parseNodeLabels(bad)
		require.Error(t, err, bad)
	}
}

func TestANodesSizeIsReadInEitherForm(t *testing.T) {
	for line, rest := range map[string]int{"4096 4": 0, "4096 4 60": 1, "memory-mb=4Gi,vcores=4": 0, "memory=4096,vcores=4 60": 1} {
		size, after, err := parseNodeSize(strings.Fields(line))
		require.NoError(t, err, line)
		require.Equal(t, "4096 MB, 4 vcores", cluster.Describe(size), line)
		require.Len(t, after, rest, line)
	}
	for _, bad := range []string{"4096", "lots 4", "0 4", "vcores=4", "memory-mb=4Qi,vcores=4"} {
		_, _, err := parseNodeSize(strings.Fields(bad))
		require.Error(t, err, bad)
	}
}
