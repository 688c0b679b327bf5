package sim

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// plantedBugs each change one piece of the product's text, in a copy that only the compiler sees.
var plantedBugs = []struct {
	name, file, right, wrong, breaks string
}{
	{"the writer trusts the broker's acknowledgement", "eventlog/writer.go",
		"case sendErr == nil && landed == r.next:", "case sendErr == nil:", durability},
	{"a reply leaves before its commit has won", "rm/internal/leader/commits.go",
		"t.parked[due].through <= t.durable", "t.parked[due].through <= t.core.Emitted()", durability},
	{"the outbox numbers afresh after a restart", "internal/outbox/outbox.go",
		"numbered: highest", "numbered: uint64(len(entries))", durability},
	{"the outbox drops what was stored during a call", "internal/outbox/outbox.go",
		"max(o.acknowledged, entries[len(entries)-1].Sequence)", "o.numbered", durability},
	{"the outbox does not date its entries", "internal/outbox/outbox.go",
		"now.Since(entry.At).Milliseconds()", "0", exactlyOnce},
	{"a stalled log counts against nodes", "rm/internal/core/liveness.go",
		"{ c.liveness.forgivenMs = c.now }", "{}", harmlessness},
	{"a replaced leader answers from what it remembers", "rm/internal/leader/commits.go",
		"if harmless || api.Retryable(err)", "if harmless || true || api.Retryable(err)", ""},
	{"a node's late registration takes effect", "rm/internal/core/nodes.go",
		"request.GetLastRegisteredMs() != last", "false", ""},
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("../../..", bug.file))
			require.NoError(t, err)
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), bug.right), "%s has changed; plant this bug in its new text", bug.file)
			if os.Getenv("CLEW_LONG_TESTS") != "1" {
				t.Skip("it builds the simulation again; set CLEW_LONG_TESTS=1")
			}

			faulty, overlay := filepath.Join(t.TempDir(), "faulty.go"), filepath.Join(t.TempDir(), "overlay.json")
			require.NoError(t, os.WriteFile(faulty, []byte(strings.Replace(string(source), bug.right, bug.wrong, 1)), 0o600))
			replacements, err := json.Marshal(map[string]map[string]string{"Replace": {path: faulty}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replacements, 0o600))

			// An earlier seed may show the bug in another way.
			for first, tries := 0, 0; ; tries++ {
				output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-run", "TestInvariantsHoldAndWorkEnds", ".",
					"-sim.first", strconv.Itoa(first), "-sim.seeds", "10000").CombinedOutput()
				require.Error(t, err, "no seed caught it")
				caught := regexp.MustCompile(`seed (\d+) breaks (.*)`).FindStringSubmatch(string(output))
				require.True(t, caught != nil && tries < 10, "%s", output)
				if t.Log(caught[0]); strings.HasPrefix(caught[2], bug.breaks) {
					return
				}
				seed, err := strconv.Atoi(caught[1])
				require.NoError(t, err)
				first = seed + 1
			}
		})
	}
}
