package outbox

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type second int

func (s second) Since(earlier second) time.Duration { return time.Duration(s-earlier) * time.Second }

func TestEntriesAreSentFromWhenStoredUntilAcknowledged(t *testing.T) {
	box := Restore(7, []Entry[second]{{Sequence: 7}})
	entry := box.Number(1, nil)
	first, _ := box.Unsent(9, 9)
	require.Equal(t, []Entry[second]{{Sequence: 7}}, first)

	box.Stored(entry)
	box.Acknowledge(first)
	rest, _ := box.Unsent(9, 9)
	require.Equal(t, []Entry[second]{{Sequence: 8, At: 1}}, rest)

	box.Acknowledge(rest)
	box.Acknowledge(first)
	require.EqualValues(t, 8, box.Acknowledged())
}

func TestDateSkipsDamage(t *testing.T) {
	transitions, damage := Date([]Entry[second]{{Sequence: 1, Body: []byte{0xff}}, {Sequence: 2, At: 3}}, 5)
	require.ErrorContains(t, damage, "transition 1")
	require.Len(t, transitions, 1)
	require.EqualValues(t, 2, transitions[0].GetSequence())
	require.EqualValues(t, 2000, transitions[0].GetAgoMs())
}
