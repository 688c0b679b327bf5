package s3

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/aws/smithy-go/aws-http-auth/credentials"

	"github.com/clew/clew/internal/hadoop/conf"
)

// Settings say where S3 is, and who asks. With no credentials, requests are anonymous.
type Settings struct {
	credentials      credentials.Credentials
	region, endpoint string
}

// FromVariables reads the standard AWS_* variables, and no file.
func FromVariables(variable func(string) string) Settings {
	return Settings{
		credentials: credentials.Credentials{
			AccessKeyID: variable("AWS_ACCESS_KEY_ID"), SecretAccessKey: variable("AWS_SECRET_ACCESS_KEY"), SessionToken: variable("AWS_SESSION_TOKEN"),
		},
		region:   cmp.Or(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION")),
		endpoint: cmp.Or(variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL")),
	}
}

// Load takes what the variables do not say from a profile of the standard files. It asks no
// metadata service, and runs no program.
func Load(variable func(string) string) (Settings, error) {
	s, name := FromVariables(variable), cmp.Or(variable("AWS_PROFILE"), "default")
	profile := map[string]string{}
	for _, file := range []struct{ variable, base string }{{"AWS_CONFIG_FILE", "config"}, {"AWS_SHARED_CREDENTIALS_FILE", "credentials"}} {
		path := variable(file.variable)
		if home := variable("HOME"); path == "" && home != "" {
			path = filepath.Join(home, ".aws", file.base)
		}
		content, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return s, fmt.Errorf("reading the settings for S3: %w", err)
		}
		readProfile(string(conf.DecodeText(content)), name, profile)
	}
	s.region, s.endpoint = cmp.Or(s.region, profile["region"]), cmp.Or(s.endpoint, profile["s3.endpoint_url"], profile["endpoint_url"])
	if s.credentials.AccessKeyID != "" {
		return s, nil
	}
	if len(profile) == 0 && name != "default" {
		return s, fmt.Errorf("AWS_PROFILE is %.100q, and neither ~/.aws/credentials nor ~/.aws/config has that profile", name)
	}
	for _, key := range []string{"role_arn", "sso_session", "sso_start_url", "credential_process"} {
		if profile[key] != "" {
			return s, fmt.Errorf("the AWS profile %.100q uses %s, and clew reads only keys; set them with `eval $(aws configure export-credentials --format env)`", name, key)
		}
	}
	s.credentials = credentials.Credentials{
		AccessKeyID: profile["aws_access_key_id"], SecretAccessKey: profile["aws_secret_access_key"], SessionToken: profile["aws_session_token"],
	}
	return s, nil
}

// Anonymous returns the settings without their credentials.
func (s Settings) Anonymous() Settings {
	if s.credentials.AccessKeyID != "" {
		s.credentials, s.region = credentials.Credentials{}, s.regionOrDefault()
	}
	return s
}

// readProfile adds one section's values. One that is indented under a key without a value is named KEY.NAME.
func readProfile(content, name string, values map[string]string) {
	inside, parent := false, ""
	for line := range strings.Lines(content) {
		trimmed := strings.TrimSpace(line)
		if section, ok := strings.CutPrefix(trimmed, "["); ok {
			section, _, _ = strings.Cut(section, "]")
			inside, parent = strings.TrimSpace(strings.TrimPrefix(section, "profile ")) == name, ""
			continue
		}
		key, value, ok := strings.Cut(trimmed, "=")
		if !inside || !ok || trimmed[0] == '#' || trimmed[0] == ';' {
			continue
		}
		if line[0] != ' ' && line[0] != '\t' {
			parent = ""
		}
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		if values[parent+key] = value; value == "" && parent == "" {
			parent = key + "."
		}
	}
}

var wordForm = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func (s Settings) regionOrDefault() string { return cmp.Or(s.region, "us-east-1") }

// locate returns an object's URL. A server that is not Amazon's gets the bucket in the path.
func (s Settings) locate(object Object) (*url.URL, error) {
	region := s.regionOrDefault()
	u, path := &url.URL{Scheme: "https", Host: "s3." + region + ".amazonaws.com"}, "/"+object.Bucket+"/"+object.Key
	switch {
	case s == Settings{}:
		return nil, errors.New("nothing says how to reach S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_REGION or AWS_ENDPOINT_URL")
	case (s.credentials.AccessKeyID == "") != (s.credentials.SecretAccessKey == ""):
		return nil, errors.New("S3 needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and only one is given")
	case !wordForm.MatchString(region):
		return nil, fmt.Errorf("AWS_REGION is %.100q; give a name such as eu-west-1", region)
	case s.endpoint != "":
		base, err := url.Parse(s.endpoint)
		if err != nil || base.Host == "" || base.User != nil || base.Scheme != "http" && base.Scheme != "https" {
			return nil, errors.New("AWS_ENDPOINT_URL is not a URL such as https://s3.example.com")
		}
		u.Scheme, u.Host, path = base.Scheme, base.Host, strings.TrimSuffix(base.Path, "/")+path
	case !strings.Contains(object.Bucket, "."): // Amazon's certificate covers one label.
		u.Host, path = object.Bucket+"."+u.Host, "/"+object.Key
	}
	u.Path, u.RawPath = path, strings.ReplaceAll(escape(url.QueryEscape(path)), "%2F", "/")
	return u, nil
}

// escape turns a form's encoding into the one that a signature covers.
func escape(encoded string) string { return strings.ReplaceAll(encoded, "+", "%20") }

// Variables is the inverse of FromVariables, for passing the settings to another process. The values are secret.
func (s Settings) Variables() map[string]string {
	return map[string]string{
		"AWS_ACCESS_KEY_ID": s.credentials.AccessKeyID, "AWS_SECRET_ACCESS_KEY": s.credentials.SecretAccessKey,
		"AWS_SESSION_TOKEN": s.credentials.SessionToken, "AWS_REGION": s.region, "AWS_ENDPOINT_URL_S3": s.endpoint,
	}
}
