package s3

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// These tests only make URLs. Nothing is sent.

type variables map[string]string

func (v variables) get(name string) string { return v[name] }

func TestAnObjectIsAddressedAsItsServerExpects(t *testing.T) {
	for _, c := range []struct {
		variables      variables
		location, want string
	}{
		{variables{"AWS_REGION": "us-east-1"}, "s3://b/a b+c%/é?", "https://b.s3.us-east-1.amazonaws.com/a%20b%2Bc%25/%C3%A9%3F"},
		{variables{"AWS_DEFAULT_REGION": "eu-west-1"}, "s3a://b.c/k", "https://s3.eu-west-1.amazonaws.com/b.c/k"},
		{variables{"AWS_ENDPOINT_URL": "http://other", "AWS_ENDPOINT_URL_S3": "http://s3:9/base/"}, "s3://b/k", "http://s3:9/base/b/k"},
	} {
		object, err := Parse(c.location)
		require.NoError(t, err)
		url, err := FromVariables(c.variables.get).SignURL(object, time.Now())
		require.NoError(t, err)
		require.Equal(t, c.want, url)
	}
	for name, value := range (variables{"AWS_REGION": "x/y", "AWS_ENDPOINT_URL": "s3:9", "AWS_ACCESS_KEY_ID": "alone", "AWS_SECRET_ACCESS_KEY": ""}) {
		_, err := FromVariables(variables{name: value}.get).SignURL(Object{"b", "k"}, time.Now())
		require.ErrorContains(t, err, name)
	}
	_, err := Parse("s3://key:hunter2@b/k")
	require.ErrorContains(t, err, "s3://BUCKET/KEY")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestProfilesAreReadAsEditorsSaveThem(t *testing.T) {
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, ".aws"), 0o700))
	for name, content := range map[string]string{
		"credentials": "\uFEFF[default]\r\naws_access_key_id = D\r\naws_secret_access_key=d=\r\n[etl] # ours\r\n# aws_session_token = no\r\nAWS_ACCESS_KEY_ID=E\r\naws_secret_access_key = e",
		"config":      "[profile etl]\nsts =\n  region = no\nregion = eu-west-1\ns3 =\n  endpoint_url = http://s3\n[profile sso]\nsso_session = x\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(home, ".aws", name), []byte(content), 0o600))
	}
	load := func(v variables) ([]string, error) {
		v["HOME"] = home
		s, err := Load(v.get)
		return []string{s.credentials.AccessKeyID, s.credentials.SecretAccessKey, s.credentials.SessionToken, s.region, s.endpoint}, err
	}
	for _, c := range []struct {
		variables variables
		want      []string
	}{
		{variables{}, []string{"D", "d=", "", "", ""}},
		{variables{"AWS_PROFILE": "etl"}, []string{"E", "e", "", "eu-west-1", "http://s3"}},
		{variables{"AWS_PROFILE": "etl", "AWS_ACCESS_KEY_ID": "V", "AWS_SECRET_ACCESS_KEY": "v", "AWS_REGION": "r"}, []string{"V", "v", "", "r", "http://s3"}},
	} {
		got, err := load(c.variables)
		require.NoError(t, err)
		require.Equal(t, c.want, got)
	}
	_, err := load(variables{"AWS_PROFILE": "sso"})
	require.ErrorContains(t, err, "export-credentials")
	_, err = load(variables{"AWS_PROFILE": "none"})
	require.ErrorContains(t, err, "has that profile")
}

func FuzzProfilesStayApart(f *testing.F) {
	f.Add("s3 =\n  a = b\n[x]\n=\n")
	f.Fuzz(func(t *testing.T, content string) {
		values := map[string]string{}
		readProfile(content+"\n[default]\nregion = ours\n[other]\nregion = theirs", "default", values)
		require.Equal(t, "ours", values["region"])
	})
}
