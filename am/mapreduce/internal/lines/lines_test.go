package lines

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func readAll(r *Reader) (all []string, err error) {
	for {
		line, err := r.Next()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, err
		}
		all = append(all, string(line))
	}
}

func TestLinesAreTheSameHoweverTheyArrive(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\n", "\r", "\r\n", "a", "\xff", "<", "<>", strings.Repeat("x", 700)})
	rapid.Check(t, func(t *rapid.T) {
		content := strings.Join(rapid.SliceOfN(pieces, 0, 12).Draw(t, "pieces"), "")
		content = strings.Repeat("y", rapid.SampledFrom([]int{0, bufferBytes - 2}).Draw(t, "lead")) + content
		delimiter, ends := "", "\r\n|\r|\n"
		if rapid.Bool().Draw(t, "delimited") {
			delimiter, ends = "<>", "<>"
		}
		want := regexp.MustCompile(ends).Split(content, -1)
		if want[len(want)-1] == "" {
			want = want[:len(want)-1]
		}
		for _, source := range []io.Reader{strings.NewReader(content), iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(content)))} {
			reader := NewReader(source, delimiter, 1<<20)
			got, err := readAll(reader)
			require.NoError(t, err)
			require.Equal(t, append([]string{}, want...), append([]string{}, got...))
			require.EqualValues(t, len(content), reader.Offset())
		}
	})
}

func TestALineMayBeAsLongAsTheLimit(t *testing.T) {
	const limit = 1 << 20
	long := strings.Repeat("x", limit)
	got, err := readAll(NewReader(strings.NewReader("a\n"+long+"\r\nb\n"+long+long), "", limit))
	require.ErrorIs(t, err, ErrTooLong)
	require.Equal(t, []string{"a", long, "b"}, got)
}

func TestAFailedReadIsNoLastLine(t *testing.T) {
	got, err := readAll(NewReader(io.MultiReader(strings.NewReader("a\nhalf"), iotest.ErrReader(io.ErrUnexpectedEOF)), "", 100))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Equal(t, []string{"a"}, got)
}

func TestKeysAndValues(t *testing.T) {
	var out bytes.Buffer
	long := strings.Repeat("x", 2*bufferBytes)
	split, writer := Format{Separator: "::", KeyFields: 2}.Splitter(), NewWriter(&out, Format{Separator: "\t"})
	for _, line := range []string{"a::b::c::d", "a::b", "", "a::::", long + "::b::c"} {
		require.NoError(t, writer.Write(split([]byte(line))))
	}
	require.NoError(t, writer.Flush())
	require.Equal(t, "a::b\tc::d\na::b\t\n\t\na::\t\n"+long+"::b\tc\n", out.String())
}
