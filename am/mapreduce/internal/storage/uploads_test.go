package storage

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

func TestInS3OnlyWholeOutputOutlastsTheCleaning(t *testing.T) {
	testpeer.Long(t)
	ctx, variables := t.Context(), testpeer.S3(t).Variables("admin")
	systems := &Systems{Variable: func(name string) string { return variables[name] }}
	stage := func(name string) (*Output, uploads) {
		output, err := systems.Output(Location{"s3", "store", name}, "app")
		require.NoError(t, errors.Join(err, output.Prepare(ctx)))
		for try, part := range map[string]string{"a": "part-0", "b": "part-1", "spare": "part-0"} {
			file, err := output.Create(ctx, try, part)
			require.NoError(t, err)
			_, err = io.WriteString(file, try)
			require.NoError(t, errors.Join(err, file.Close()))
		}
		_, err = output.stage.Stat(ctx, name+"/part-0")
		require.ErrorIs(t, err, fs.ErrNotExist)
		return output, output.stage.(uploads)
	}
	unfinished := func(u uploads) int {
		listed, err := ask[struct{ Upload []struct{ Key string } }](ctx, u.bucket, request{method: http.MethodGet, query: url.Values{"uploads": {""}}})
		require.NoError(t, err)
		return len(listed.Upload)
	}

	output, u := stage("/whole")
	require.Equal(t, 3, unfinished(u))
	for range 2 { // The second time is a new master's.
		require.NoError(t, output.Publish(ctx, []string{"a", "b"}))
	}
	require.NoError(t, output.Clean(ctx))
	content, err := readAll(ctx, u, "/whole/part-0")
	require.NoError(t, err)
	require.Equal(t, "a", string(content))
	require.Zero(t, unfinished(u))

	output, u = stage("/half")
	require.NoError(t, output.Publish(ctx, []string{"a", "b"}))
	require.NoError(t, errors.Join(u.remove(ctx, "/half/"+successName, nil), output.Clean(ctx)))
	require.NoError(t, output.CheckFree(ctx))
	require.Zero(t, unfinished(u))
}
