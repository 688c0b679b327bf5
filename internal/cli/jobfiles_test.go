package cli

import (
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

// These jobs are never submitted, so none of their URLs is fetched.
func filesOf(t *testing.T, args ...string) ([]*api.File, error) {
	set := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags := addJobFlags(set)
	require.NoError(t, set.Parse(args))
	job, err := flags.job([]string{"true"})
	if err != nil {
		return nil, err
	}
	return job.Files, nil
}

func withKeys(t *testing.T) {
	isolate(t)
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "ada", "AWS_SECRET_ACCESS_KEY": "hunter2", "AWS_ENDPOINT_URL": "http://s3.invalid", "HOME": t.TempDir(),
		"AWS_ENDPOINT_URL_S3": "", "AWS_SESSION_TOKEN": "", "AWS_REGION": "", "AWS_DEFAULT_REGION": "", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": "", "AWS_SHARED_CREDENTIALS_FILE": "",
	} {
		t.Setenv(name, value)
	}
}

func TestAURLGivesItsFileAName(t *testing.T) {
	withKeys(t)
	for _, c := range []struct{ flag, value, url, name, source string }{
		{"--file", "https://h.invalid/a%20b?x=/y", "https://h.invalid/a%20b?x=/y", "a b", "a b"},
		{"--file", "https://h.invalid#in/dex", "https://h.invalid", "in/dex", "dex"},
		{"--file", "file:/data/set/", "file:/data/set/", "set", "set"},
		{"--archive", "file:///data/env.tgz#env", "file:///data/env.tgz", "env", "env.tgz"},
		{"--archive", "http://h.invalid/get?id=7#x.zip", "http://h.invalid/get?id=7", "x.zip", "x.zip"},
	} {
		files, err := filesOf(t, c.flag, c.value)
		require.NoError(t, err)
		require.Equal(t, []string{c.url, c.name, c.source}, []string{files[0].GetUrl(), files[0].GetName(), files[0].GetSourceName()})
	}
	for want, args := range map[string][]string{
		"add one as #NAME":      {"--file", "https://h.invalid/?hunter2"},
		"inside a task's":       {"--file", "https://h.invalid/a?hunter2#../a"},
		"would not be unpacked": {"--archive", "https://h.invalid/a?hunter2"},
		"cannot fetch":          {"--file", "ftp://ada:hunter2@h.invalid/a"},
		"malformed":             {"--file", "https://ada:hunter2@h.invalid/%"},
		"absolute path":         {"--file", "file://data/input"},
		"is a folder":           {"--file", "s3://bucket/prefix/"},
		"cannot be public":      {"--visibility", "public", "--file", "https://ada:hunter2@h.invalid/a"},
		"none of":               {"--visibility", "all"},
		"two files":             {"--file", "https://h.invalid/a", "--file", "file:///a"},
	} {
		_, err := filesOf(t, args...)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestS3KeysLeaveThisMachineOnlyWithEnv(t *testing.T) {
	withKeys(t)
	url := func(args ...string) string {
		files, err := filesOf(t, append(args, "--file", "s3://b/k")...)
		require.NoError(t, err)
		require.NotContains(t, files[0].GetUrl(), "hunter2")
		return files[0].GetUrl()
	}
	const signed = `^http://s3\.invalid/b/k\?.*X-Amz-Signature=`
	keys := []string{"--env", "AWS_ACCESS_KEY_ID", "--env", "AWS_SECRET_ACCESS_KEY"}
	require.Regexp(t, signed, url())
	require.Regexp(t, signed, url(keys...), "a node would not know the endpoint")
	require.Equal(t, "s3://b/k", url(append(keys, "--env", "AWS_ENDPOINT_URL")...))
	require.Equal(t, "http://s3.invalid/b/k", url("--visibility", "public"))
}
