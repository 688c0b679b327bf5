package eventlog

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

// Managers take turns at one log over a network that loses requests and replies, and delivers any request late
// and more than once, also in the middle of another's append. They give up, crash and restart from stale heads.
func TestAcknowledgedCommitsSurviveAnyNetwork(t *testing.T) {
	var acknowledged, deposed, skipped int
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Logf("seed %d", seed)
				}
			}()
			random := rand.New(rand.NewPCG(seed, 0))
			log := &memory{shared: true}
			var sent []func() (Offset, error)
			var giveUp context.CancelFunc
			noise := func() {
				for random.IntN(4) == 0 {
					if random.IntN(4) == 0 {
						late(t, log, []byte("a line of text"))
						continue
					}
					// Mostly a recent request, which can still win; sometimes any.
					_, err := sent[max(0, len(sent)-1-random.IntN([]int{3, len(sent)}[random.IntN(2)]))]()
					require.NoError(t, err)
				}
			}
			network := &hooked{log, func(send func() (Offset, error)) (Offset, error) {
				sent = append(sent, send)
				noise()
				defer noise()
				switch random.IntN(8) {
				case 0:
					giveUp()
					return 0, errLost
				case 1:
					return 0, errLost
				case 2:
					_, err := send()
					return 0, errors.Join(err, errLost)
				}
				return send()
			}}

			var won []Commit
			var lost []string
			writers := []*Writer{NewWriter(network, Position{}), NewWriter(network, Position{}), NewWriter(network, Position{})}
			turn := 0
			for step := range 60 {
				if random.IntN(4) == 0 {
					turn = random.IntN(len(writers))
				}
				var ctx context.Context
				ctx, giveUp = context.WithCancel(t.Context())
				payload := fmt.Sprint(step)
				c, err := writers[turn].Append(ctx, int64(1+step+random.IntN(10)), []byte(payload))
				giveUp()
				switch {
				case err == nil:
					won = append(won, c)
				case errors.Is(err, ErrDeposed):
					lost = append(lost, payload)
					head, err := Head(t.Context(), log)
					require.NoError(t, err)
					writers[turn] = NewWriter(network, head)
				default:
					require.ErrorIs(t, err, context.Canceled)
				}
			}

			commits := history(t, log)
			require.Equal(t, firstRecordOfEachSlot(log.records), commits)
			for _, c := range won {
				require.Equal(t, commits[c.Slot-1], c)
			}
			payloads := map[string]bool{}
			for _, c := range commits {
				require.False(t, payloads[string(c.Payload)], "committed twice")
				require.NotContains(t, lost, string(c.Payload), "refused, yet committed")
				payloads[string(c.Payload)] = true
			}
			requireSearchesAgree(t, log, commits)
			acknowledged, deposed, skipped = acknowledged+len(won), deposed+len(lost), skipped+len(log.records)-len(commits)
		})
	}
	require.Greater(t, min(acknowledged, deposed, skipped), 1000, "the faults are too mild or too harsh to show anything")
}

// firstRecordOfEachSlot is the rule as its name states it, without a head or a hash.
func firstRecordOfEachSlot(records []Record) (commits []Commit) {
	seen := map[Slot]bool{}
	for _, record := range records {
		if c, form := decode(record); form == whole && !seen[c.Slot] {
			seen[c.Slot], commits = true, append(commits, c)
		}
	}
	return commits
}

func TestEveryChangedByteIsDamage(t *testing.T) {
	for _, shared := range []bool{false, true} {
		log := &memory{shared: shared}
		written := write(t, NewWriter(log, Position{}), 3)
		for offset, record := range log.records {
			for at := range record.Value {
				for _, flip := range []byte{0x01, 0x02, 0x80, 0xff} {
					record.Value[at] ^= flip
					r := NewReader(log, Position{})
					got, err := readAll(r)
					require.Equal(t, written[:offset], append([]Commit{}, got...))
					switch {
					case !shared || at >= len(magic):
						requireDamage(t, err, Slot(offset+1), Offset(offset))
					case offset < 2: // It passes for another producer's, and the next commit shows the gap.
						requireDamage(t, err, Slot(offset+1), Offset(offset+1))
					default:
						require.NoError(t, err)
						require.Equal(t, uint64(1), r.Foreign())
					}
					_, err = ReadAt(t.Context(), log, Offset(offset))
					requireDamage(t, err, 0, Offset(offset))
					record.Value[at] ^= flip
				}
			}
		}
	}
}

func TestSoundRecordsThatDoNotFollowAreDamage(t *testing.T) {
	changed := func(change func(*Commit)) func(Commit) []byte {
		return func(c Commit) []byte { change(&c); return recordOf(c) }
	}
	for reason, record := range map[string]func(Commit) []byte{
		"parent is":            changed(func(c *Commit) { c.Parent[0]++ }),
		"is for slot 4":        changed(func(c *Commit) { c.Slot++ }),
		"of cluster":           changed(func(c *Commit) { c.Cluster[0]++ }),
		"1 ms older":           changed(func(c *Commit) { c.TimeMs-- }),
		"impossible version":   func(c Commit) []byte { return withVersion(recordOf(c), 0) },
		"or length":            func(c Commit) []byte { return withVersion(recordOf(c)[:payloadAt-1], 1) },
		"does not match its c": func(c Commit) []byte { return recordOf(c)[:stableEnd-1] },
	} {
		log := &memory{shared: true}
		head := write(t, NewWriter(log, Position{}), 2)[1].Position
		late(t, log, record(child(head, "next")))
		_, err := Head(t.Context(), log)
		requireDamage(t, err, 3, 2)
		require.ErrorContains(t, err, reason)
	}
}

func TestNewerFormatIsSkippedWhenLateAndOtherwiseAsksForAnUpgrade(t *testing.T) {
	log := &memory{}
	w := NewWriter(log, Position{})
	written := write(t, w, 2)
	late(t, log, withVersion(recordOf(written[1])[:stableEnd], 2))
	written = append(written, write(t, w, 1)...)
	late(t, log, withVersion(recordOf(child(w.Position(), "next")), 2))

	got, err := readAll(NewReader(log, Position{}))
	require.Equal(t, written, got)
	require.Equal(t, &NewerFormatError{Log: "memory", Slot: 4, Offset: 4, Version: 2}, err)
	_, err = w.Append(t.Context(), 100, nil)
	require.ErrorContains(t, err, "upgrade clew")
}

func TestWriterStopsWhenTheLogShrinks(t *testing.T) {
	log := &memory{}
	w := NewWriter(log, Position{})
	write(t, w, 3)
	log.records = log.records[:1]
	_, err := w.Append(t.Context(), 100, nil)
	require.ErrorIs(t, err, ErrAhead)
}

func TestSearchesReadFewRecordsOfALongLog(t *testing.T) {
	const count = 50_000
	log := &memory{shared: true}
	w := NewWriter(log, Position{})
	var written []Commit
	for len(written) < count {
		written = append(written, write(t, w, 100)...)
		late(t, log, recordOf(written[0]), recordOf(written[1]), []byte("text"))
	}
	limit := 150 * bits.Len(count)
	for _, want := range []Commit{written[0], written[100], written[count/3], written[count-1]} {
		log.recordsRead = 0
		found, err := FindTime(t.Context(), log, want.TimeMs)
		require.NoError(t, err)
		require.Equal(t, want.Position, found)
		require.Less(t, log.recordsRead, limit)
	}
}

func TestCopySalvagesWhatPrecedesTheDamage(t *testing.T) {
	source, target := &memory{}, newEmbedded(t)
	written := write(t, NewWriter(source, Position{}), 10)
	source.records[6].Value[payloadAt]++
	for range 2 {
		head, err := Copy(t.Context(), source, target, CopyOptions{})
		requireDamage(t, err, 7, 6)
		require.Equal(t, written[5].Position, head)
		require.Equal(t, written[:6], history(t, target))
	}
}

func TestCopyRefusesATargetWithOtherHistory(t *testing.T) {
	source, foreign, forked, longer := &memory{}, &memory{}, &memory{}, &memory{}
	written := write(t, NewWriter(source, Position{}), 5)
	write(t, NewWriter(foreign, Position{}), 2)
	forked.records, longer.records = slices.Clone(source.records[:2]), slices.Clone(source.records)
	write(t, NewWriter(forked, written[1].Position), 1)
	write(t, NewWriter(longer, written[4].Position), 1)
	for target, want := range map[*memory]error{foreign: ErrOtherCluster, forked: ErrDiverged, longer: ErrAhead} {
		before := len(target.records)
		_, err := Copy(t.Context(), source, target, CopyOptions{})
		require.ErrorIs(t, err, want)
		require.Len(t, target.records, before)
	}
	_, err := Copy(t.Context(), source, &memory{}, CopyOptions{Through: 6})
	require.ErrorIs(t, err, ErrAhead)
}

func TestCopyRidesOutRepeatedBatches(t *testing.T) {
	source, target := &memory{}, &memory{}
	written := write(t, NewWriter(source, Position{}), 9000)
	head, err := Copy(t.Context(), source, &hooked{target, func(send func() (Offset, error)) (Offset, error) {
		_, first := send()
		_, second := send()
		return 0, errors.Join(first, second, errLost)
	}}, CopyOptions{})
	require.NoError(t, err)
	copied := history(t, target)
	require.Len(t, copied, len(written))
	require.Equal(t, written[len(written)-1].Hash, head.Hash)
	require.Equal(t, copied[len(copied)-1].Position, head)
}
