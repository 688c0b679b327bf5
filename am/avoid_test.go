package am_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/internal/fake"
	"github.com/clew/clew/api"
)

func TestTheEndOfAPauseKeepsTheMastersOwnBlacklist(t *testing.T) {
	t.Parallel()
	c := fake.Start(t, slots(0))
	m, err := am.Register(t.Context(), am.Options{Managers: []string{c.URL}, Token: fake.Token, FirstPause: time.Millisecond})
	require.NoError(t, err)
	defer m.Close()
	// settle returns once all that came before has been sent.
	settle := func(marker string) {
		m.Blacklist(marker)
		c.Await(t, func() bool {
			return slices.ContainsFunc(c.Allocates, func(r *api.AllocateRequest) bool { return slices.Contains(r.GetBlacklistAdd(), marker) })
		})
	}
	m.Blacklist(fake.Host)
	require.Eventually(t, func() bool { return m.Avoid(fake.NodeID) > 1 }, 20*time.Second, time.Millisecond, "the first pause ends")
	c.Await(t, func() bool { return c.Blacklisted })
	require.Eventually(t, func() bool { return m.Avoid("other:1") > 7 }, 20*time.Second, time.Millisecond, "far longer pauses end")
	settle("first")
	c.Do(func() { require.True(t, c.Blacklisted) })

	m.Unblacklist(fake.Host)
	c.Await(t, func() bool { return !c.Blacklisted })
}
