package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

var recordYARN = flag.Bool("record-yarn", false, "make TestEveryPolicyAnswersAsRealYARNDoes rewrite testdata/rest")

// compareTwins takes clew and real YARN through the same steps, and returns YARN's answers.
func compareTwins(t *testing.T, policy string, withMasters bool) []restRecord {
	yarn, clew := &restScript{twin: startYARNTwin(t, policy)}, &restScript{twin: startClewTwin(t, policy)}
	yarn.play(withMasters)
	clew.play(withMasters)
	requireSameAnswers(t, policy, yarn.records, clew.records)
	return yarn.records
}

func (s *restScript) play(withMasters bool) {
	s.whileEmpty()
	s.setScene(withMasters)
	s.reads(withMasters)
	s.writes()
}

func TestCapacityAnswersAsRealYARNDoes(t *testing.T) { compareTwins(t, "capacity", false) }

func TestEveryPolicyAnswersAsRealYARNDoes(t *testing.T) {
	testpeer.Long(t)
	for _, policy := range twinPolicies {
		t.Run(policy, func(t *testing.T) {
			var recording strings.Builder
			for _, record := range compareTwins(t, policy, true) {
				_, _ = fmt.Fprintf(&recording, "\n>>> %s\n%s\n%s", record.step, record.head, record.body)
			}
			if *recordYARN {
				require.NoError(t, os.WriteFile(recordingOf(policy), []byte(recording.String()), 0o644))
			}
		})
	}
}

func recordingOf(policy string) string { return filepath.Join("testdata", "rest", policy+".txt") }

func TestRoutesAnswerAsYARNWasRecordedTo(t *testing.T) {
	for _, policy := range twinPolicies {
		t.Run(policy, func(t *testing.T) {
			recording, err := os.ReadFile(recordingOf(policy))
			require.NoError(t, err)
			var yarn []restRecord
			for _, block := range strings.Split(string(recording), "\n>>> ")[1:] {
				lines := strings.SplitN(block, "\n", 3)
				yarn = append(yarn, restRecord{step: lines[0], head: lines[1], body: lines[2]})
			}
			clew := &restScript{twin: startClewTwin(t, policy)}
			clew.play(true)
			requireSameAnswers(t, policy, yarn, clew.records)
		})
	}
}

func TestTheDocsListEveryDifferenceOfTheRoutes(t *testing.T) {
	docs, err := os.ReadFile("../docs/rest.md")
	require.NoError(t, err)
	_, listed, _ := strings.Cut(string(docs), "## Differences from YARN")
	for _, difference := range restDifferences {
		require.Contains(t, listed, difference.documented, difference.where.String())
	}
}
