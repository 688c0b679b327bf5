package cli

import (
	"context"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var burst []byte

func TestMemoryGoesBackOnceAfterABurst(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go shrinkWhenIdle(ctx)
		collections := func() uint32 {
			time.Sleep(idleCheck)
			synctest.Wait()
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			return memory.NumForcedGC
		}
		collections()
		before := collections()
		for range 3 {
			burst = make([]byte, burstBytes)
			require.Equal(t, before, collections(), "while it is busy")
		}
		burst = nil
		after := collections()
		require.Greater(t, after, before)
		require.Equal(t, after, collections(), "while it stays idle")
	})
}
