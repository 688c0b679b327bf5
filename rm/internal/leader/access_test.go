package leader

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/auth"
)

func TestACandidateWithAnotherKeyStopsAndSaysWhy(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		first := r.start("first")
		first.stop()
		options := first.options
		options.Key = auth.NewKey()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorContains(t, New(options).Run(ctx), "the log is sealed with key "+r.key.ID())
	})
}
