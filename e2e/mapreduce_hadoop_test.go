package e2e

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

func gzipped(content string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(content))
	_ = writer.Close()
	return packed.String()
}

// parts returns the files of an output folder, unpacked, without the checksum files that Hadoop adds on a local disk.
func parts(t testing.TB, folder string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		require.NoError(t, err)
		var reader io.Reader = bytes.NewReader(content)
		switch filepath.Ext(entry.Name()) {
		case ".crc":
			continue
		case ".gz":
			reader, err = gzip.NewReader(reader)
		case ".deflate":
			reader, err = zlib.NewReader(reader)
		}
		require.NoError(t, err)
		content, err = io.ReadAll(reader)
		require.NoError(t, err)
		files[entry.Name()] = string(content)
	}
	return files
}

func writeAwkwardInputs(s *sandbox) {
	s.write("awkward/ends", "\xEF\xBB\xBFbom\nlf\ncrlf\r\ncr\rlone\r\r\n\n\xEF\xBB\xBFlater bom\nno end")
	s.write("awkward/bytes", "\xff\xfe\tnot UTF-8\nnul\x00inside\té\n\xe2\x82\n😀\ntwo\ttabs\there\nlast\t\n")
	s.write("awkward/long", "before\n"+strings.Repeat("x", 3<<20)+"\tlong key\nlong value\t"+strings.Repeat("y", 1<<20)+"\nafter\r")
	s.write("awkward/empty", "")
	s.write("awkward/empty.gz", gzipped(""))
	s.write("awkward/members.gz", gzipped("\xEF\xBB\xBFfirst member\r\nspl")+gzipped("it\nsecond member"))
	s.write("awkward/_hidden", "hidden\n")
	s.write("awkward/.hidden", "hidden\n")
	s.write("awkward/only bom", "\xEF\xBB\xBF")
	s.write("ends", "\xEF\xBB\xBFa\r\nbb\r\n\r\nccc\rd\n\neeeeeeeeeeeeeeeeeeee\r\nf\r\ngg\r\nh")
	s.write("keyed", "b\t2\tx\na\t1\nalone\nc\t\n")
	s.write("addresses", "11.12.1.2\n11.14.2.3\n11.11.4.1\n11.12.10.1\n11.14.-2.2\n12.é.007.5\n12.\xe2\x82.3.5\n13.1.x.9\n")
	s.write("numbers", "10\n9\n-1.5\n-1.25\n0.5\n007\n1e3\n100000000000000000000\n-20\n")
	s.write("records", "one\ntwo||three||||four|")
	s.write("tree/2026-01/a.log", "january\n")
	s.write("tree/2026-02/a.log", "february\n")
	s.write("tree/2026-02/deeper/b.txt", "deeper\n")
	s.write("tree/2027-01/a.log", "next year\n")
	s.write("aggregates", "LongValueSum:a\t1\nLongValueSum:a\t-7\nLongValueMax:b:c\t3\nLongValueMax:b:c\t9\nLongValueMin:d\t3\nLongValueMin:d\t9\n"+
		"DoubleValueSum:e\t1.5\nDoubleValueSum:e\t1.5\nDoubleValueSum:f\t12345678.5\nDoubleValueSum:g\t0.0001\nStringValueMax:h\tpear\nStringValueMax:h\tfig\n"+
		"StringValueMin:i\tpear\nStringValueMin:i\tfig\nUniqValueCount:j\tx\nUniqValueCount:j\ty\nUniqValueCount:j\tx\n"+
		"ValueHistogram:k\tx\nValueHistogram:k\tx\nValueHistogram:k\ty\t5\nValueHistogram:k\tz\n")
}

// streamingJobs have no two records with one key and different values, whose order Hadoop leaves open. The first are the quick ones.
var streamingJobs = [][]string{
	{"-input", "awkward", "-mapper", "cat", "-reducer", "cat", "-numReduceTasks", "3"},
	{"-D", "stream.map.output.field.separator=.", "-D", "stream.num.map.output.key.fields=4", "-D", "map.output.key.field.separator=.",
		"-D", "mapred.text.key.partitioner.options=-k1,2", "-D", "mapreduce.partition.keycomparator.options=-k3,3nr -k2.2",
		"-D", "mapreduce.job.output.key.comparator.class=org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator", "-D", "mapred.reduce.tasks=3",
		"-partitioner", "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner", "-input", "addresses", "-mapper", "/bin/cat", "-reducer", "/bin/cat"},
	{"-input", "aggregates", "-mapper", "cat", "-reducer", "aggregate", "-numReduceTasks", "2"},

	{"-D", "fs.local.block.size=5", "-input", "ends", "-mapper", `sh -c "echo $mapreduce_map_input_start+$map_input_length; cat"`, "-reducer", "NONE"},
	{"-input", "awkward", "-mapper", `sh -c 'echo $mapreduce_map_input_file $(wc -l)'`, "-reducer", "uniq -c"},
	{"-input", "keyed", "-mapper", "cat", "-reducer", "wc -l", "-numReduceTasks", "7"},
	{"-input", "ends", "-numReduceTasks", "3"},
	{"-input", "keyed", "-mapper", `printf "%s|\r\n" a"b c"'d "e"' ''  f\ g`},
	{"-input", "keyed", "-inputformat", "KeyValueTextInputFormat", "-mapper", "cat -A", "-reducer", "org.apache.hadoop.mapred.lib.IdentityReducer"},
	{"-input", "keyed", "-inputformat", "KeyValueTextInputFormat", "-mapper", "org.apache.hadoop.mapred.lib.IdentityMapper", "-reducer", "cat -A"},
	{"-D", "mapred.line.input.format.linespermap=2", "-input", "addresses", "-inputformat", "org.apache.hadoop.mapred.lib.NLineInputFormat", "-mapper", "paste -s"},
	{"-D", "stream.map.input.ignoreKey=false", "-D", "stream.map.input.field.separator=:", "-input", "ends", "-mapper", "cat"},
	{"-D", "textinputformat.record.delimiter=||", "-input", "records", "-mapper", "cat -n", "-numReduceTasks", "0"},
	{"-D", "stream.map.output.field.separator=.", "-D", "stream.reduce.input.field.separator=,", "-D", "stream.reduce.output.field.separator=.",
		"-D", "stream.num.map.output.key.fields=3", "-D", "stream.num.reduce.output.key.fields=2", "-D", "mapred.textoutputformat.separator==>",
		"-input", "addresses", "-mapper", "cat", "-reducer", "cat"},
	{"-D", "stream.reduce.input=keyonlytext", "-D", "stream.reduce.output=keyonlytext", "-input", "keyed", "-mapper", "cat", "-reducer", "cat"},
	{"-D", "mapred.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator", "-D", "mapred.text.key.comparator.options=-nr",
		"-input", "numbers", "-mapper", "cat"},
	{"-D", "num.key.fields.for.partition=2", "-D", "map.output.key.field.separator=.", "-partitioner", "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner",
		"-input", "addresses", "-mapper", "cat", "-numReduceTasks", "5", "-lazyOutput"},
	{"-partitioner", "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner", "-input", "awkward/bytes", "addresses", "-mapper", "cat", "-numReduceTasks", "5"},
	{"-D", "mapred.output.compress=true", "-D", "mapred.output.compression.codec=org.apache.hadoop.io.compress.GzipCodec",
		"-input", "tree/2026-0{1,2}/*.log,keyed", "-input", "tree/202[7-9]-??", "-mapper", "cat", "-numReduceTasks", "2"},
	{"-D", "mapreduce.output.fileoutputformat.compress=true", "-D", "mapreduce.input.fileinputformat.input.dir.recursive=true", "-input", "tree", "-mapper", "cat"},
	{"-D", "my.own-key=a b", "-D", "mapred.job.name=named", "-cmdenv", "COLOUR=blue", "-input", "awkward/empty", "-mapper",
		`sh -c 'echo $my_own_key,$COLOUR,$mapreduce_job_name,$mapreduce_task_partition,$mapreduce_task_ismap,$mapred_task_is_map,$mapreduce_job_reduces'`, "-reducer", "NONE"},
	{"-input", "addresses", "-mapper", `awk -F. '{ print $1 "\t1" }'`, "-numReduceTasks", "2",
		"-combiner", `awk '{ n++; if ($1 != k && n > 1) { print k "\t" s; s = 0 } k = $1; s += $2 } END { print k "\t" s }'`,
		"-reducer", `awk '{ n++; if ($1 != k && n > 1) { print k "\t" s; s = 0 } k = $1; s += $2 } END { print k "\t" s }'`},
	{"-D", "stream.non.zero.exit.is.failure=false", "-input", "keyed", "-mapper", `sh -c 'echo unread; exit 3'`},
}

func TestMapReduceGivesWhatHadoopStreamingGives(t *testing.T) {
	compareWithStreaming(t, streamingJobs[:3])
}

func TestMapReduceFollowsHadoopStreamingsOptions(t *testing.T) {
	testpeer.Long(t)
	compareWithStreaming(t, streamingJobs[3:])
}

func compareWithStreaming(t *testing.T, jobs [][]string) {
	site, c := testpeer.Hadoop(t), up(t)
	writeAwkwardInputs(c.sandbox)
	maps.Copy(site.Files["mapred-site.xml"], map[string]string{"mapreduce.framework.name": "local", "mapreduce.task.io.sort.mb": "10",
		"mapreduce.client.progressmonitor.pollinterval": "20", "mapreduce.client.completion.pollinterval": "20",
		"mapreduce.jobtracker.staging.root.dir": filepath.Join(site.Dir, "staging")})
	site.Files["core-site.xml"]["fs.file.impl.disable.cache"] = "true" // Or one job's block size would be the next one's.
	require.NoError(t, site.Write())
	driver, err := filepath.Abs("testdata/mapreduce/StreamingJobs.java")
	require.NoError(t, err)
	streaming := site.Command(t.Context(), driver)
	for i, job := range jobs {
		streaming.Args = append(streaming.Args, c.write(fmt.Sprint("jobs/", i), strings.Join(append(slices.Clip(job), "-output", fmt.Sprint("hadoop/", i)), "\x00")))
	}
	streaming.Dir = c.dir
	said, err := streaming.CombinedOutput()
	require.True(t, err == nil && !bytes.Contains(said, []byte("failed: ")), "%v: %s", err, said)

	for i, job := range jobs {
		output := c.path("clew", fmt.Sprint(i))
		// Hadoop's local runner takes 1 for this hint, and a cluster 2.
		result := c.clew(slices.Concat([]string{"mapreduce", "-D", "mapreduce.job.maps=1", "-output", output}, job)...)
		require.Zero(t, result.status, "%q: %s", job, result.stderr)
		assert.NotContains(t, result.stderr, "no effect", "%q", job)
		want, got := parts(t, c.path("hadoop", fmt.Sprint(i))), parts(t, output)
		assert.True(t, maps.Equal(want, got), "%q\nHadoop: %.400q\nclew:   %.400q", job, want, got)
	}
}
