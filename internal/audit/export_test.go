package audit

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/testlog"
)

func export(t *testing.T, store eventlog.Store, sinceMs, untilMs int64) (lines []string) {
	require.NoError(t, Export(t.Context(), store, sinceMs, untilMs, func(entry Entry) error {
		line, err := json.Marshal(entry)
		lines = append(lines, string(line))
		return err
	}))
	return lines
}

func TestAdjoiningExportsHoldEachEventOnce(t *testing.T) {
	h := generate(t, 1, 20)
	store := h.store(t, false)
	report, err := Verify(t.Context(), store, Options{})
	require.NoError(t, err)
	whole := export(t, store, 0, 0)
	require.Len(t, whole, int(report.Events))
	for slot := 1; slot <= len(h); slot += 7 {
		for _, at := range []int64{h.timeMs(eventlog.Slot(slot)), h.timeMs(eventlog.Slot(slot)) + 1} {
			require.Equal(t, whole, slices.Concat(export(t, store, 0, at), export(t, store, at, 0)))
		}
	}
}

func TestAnExportedLineHasFixedBytesAndNoCiphertext(t *testing.T) {
	store := testlog.NewMemory()
	log := testlog.NewLog(store, 1_700_000_000_000, testlog.Config("q"))
	id := log.Issue("etl")
	_, err := log.Commit(t.Context())
	require.NoError(t, err)
	log.NowMs += 1500
	log.EmitAs(&api.Actor{Kind: api.ActorKind_ACTOR_KIND_USER, Name: "etl"}, api.Cause_CAUSE_REQUEST, log.NowMs-1, &api.ApplicationSubmitted{
		Submission: &api.Submission{ApplicationId: id.String()},
		Launch:     &api.SealedLaunch{Open: &api.LaunchSpec{Environment: map[string]string{"B": "", "A": ""}}, KeyId: "k", Secrets: []byte("sealed")},
	})
	commit, err := log.Commit(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{`{"slot":2,"index":0,"hash":"` + commit.Hash.String() + `","commitTime":"2023-11-14T22:13:21.500Z","time":"2023-11-14T22:13:21.499Z",` +
		`"kind":"application_submitted","event":{"timeMs":"1700000001499","actor":{"kind":"ACTOR_KIND_USER","name":"etl"},"cause":"CAUSE_REQUEST",` +
		`"applicationSubmitted":{"submission":{"applicationId":"application_1700000000000_0001"},"launch":{"open":{"environment":{"A":"","B":""}},"keyId":"k"}}}}`,
	}, export(t, store, log.NowMs, 0))
}
