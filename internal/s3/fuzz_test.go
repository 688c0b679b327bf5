package s3

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzLocation(f *testing.F) {
	f.Add("s3a://bucket/a//b%2F?c")
	f.Add("s3://key:secret@bucket")
	f.Fuzz(func(t *testing.T, location string) {
		if object, err := Parse(location); err == nil {
			require.NotContains(t, object.Bucket, "@")
			again, err := Parse(object.String())
			require.NoError(t, err)
			require.Equal(t, object, again)
		}
	})
}
