package job

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWords(t *testing.T) {
	for command, want := range map[string][]string{
		`python3  map.py`:        {"python3", "map.py"},
		`awk -F'\t' '{ "a b" }'`: {"awk", "-F", `\t`, `{ "a b" }`},
		"cut -d '' a\tb \\ c":    {"cut", "-d", "a\tb", `\`, "c"},
		`sh -c "never closed`:    {"sh", "-c", "never closed"},
	} {
		got, err := Words(command)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := Words(` '' `)
	require.Error(t, err)
}

func TestOnlyHadoopsUnreadKeysAreReportedAndS3sReachNoProgram(t *testing.T) {
	s := NewSettings()
	for _, key := range []string{"mapred.reduce.tasks", "mapred.compress.map.output", "my.threshold", "fs.s3a.secret.key", "mapreduce.partition.keycomparator.options"} {
		s.Set(key, "3")
	}
	spec := s.Spec("cat", "", "")
	require.Equal(t, "3", s.S3Variables(func(string) string { return "" })("AWS_SECRET_ACCESS_KEY"))
	require.NoError(t, s.Err())
	require.Equal(t, 3, spec.Reduce.Tasks)
	require.Equal(t, []string{"mapred.compress.map.output", "mapreduce.partition.keycomparator.options"}, s.Ignored())
	require.Subset(t, Variables(s.Passed()), []string{"my_threshold=3", "mapreduce_job_reduces=3", "mapred_reduce_tasks=3"})
	require.NotContains(t, s.Passed(), "fs.s3a.secret.key")
}

func FuzzASpecThatIsTakenReachesATaskUnchanged(f *testing.F) {
	f.Add("stream.map.output.field.separator", "\x01", `awk '{ print }'`)
	f.Add("mapred.child.env", "A=1,2,B=$A", "org.apache.hadoop.mapred.lib.IdentityMapper")
	f.Add("textinputformat.record.delimiter", "\xff", "cat")
	f.Fuzz(func(t *testing.T, key, value, command string) {
		s := NewSettings()
		s.Set(key, value)
		spec := s.Spec(command, command, command)
		if _, _ = s.Submission(), s.Splitting(spec); s.Err() != nil {
			return
		}
		sent, err := json.Marshal(spec)
		require.NoError(t, err)
		var received Spec
		require.NoError(t, json.Unmarshal(sent, &received))
		require.Equal(t, spec, &received)
	})
}
