package watch

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func put(t *testing.T, w io.Writer, data string) {
	t.Helper()
	_, err := io.WriteString(w, data)
	require.NoError(t, err)
}

func TestLinesOfTwoTasksStayWhole(t *testing.T) {
	var stdout bytes.Buffer
	console := NewConsole(&stdout, io.Discard)
	a, b := console.lines("stdout"), console.lines("stdout")
	put(t, a, "a1\na")
	put(t, b, "b")
	put(t, a, "2\na3")
	put(t, b, "1\nb2")
	require.NoError(t, a.flush())
	require.NoError(t, b.flush())
	require.Equal(t, "a1\na2\nb1\na3\nb2", stdout.String())
}

func TestOneTasksBytesPassUnchanged(t *testing.T) {
	var stdout bytes.Buffer
	console := NewConsole(&stdout, io.Discard)
	task, piece := console.lines("stdout"), strings.Repeat("\x1b\xff\x00\r", 1<<18)
	for i := range 20 {
		put(t, task, piece)
		console.Note("note %d", i)
		require.LessOrEqual(t, len(task.held), maxLineBytes)
	}
	require.NoError(t, task.flush())
	require.True(t, strings.Repeat(piece, 20) == stdout.String())
}

func TestNoteStartsItsOwnLineWhereBothStreamsShareAFile(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "both"))
	require.NoError(t, err)
	console := NewConsole(file, file)
	task := console.lines("stdout")
	put(t, task, "no line break")
	require.NoError(t, task.flush())
	console.Note("name: %s", "\x1b[2J")
	console.Note("name: %s", "\x1b[2J")
	require.NoError(t, file.Close())
	content, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	require.Equal(t, "no line break\nname: \\x1b[2J\n", string(content))
}
