package rest

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/credentials"
)

var testToken = credentials.Token{Identifier: []byte{0xfb, 0xff}, Password: []byte("p"), Kind: "HDFS_DELEGATION_TOKEN", Service: "nn:1"}

const (
	submissionJSON = `{
	"application-id": "application_1_0007", "application-name": "café", "application-type": "SHELL", "queue": "etl", "priority": "3",
	"max-app-attempts": 2.0, "unmanaged-AM": "false", "keep-containers-across-application-attempts": true, "attempt-failures-validity-interval": -1,
	"reservation-id": null, "application-tags": {"tag": ["One", "two"]}, "log-aggregation-context": {"log-include-pattern": "*"},
	"resource": {"memory": 1024, "vCores": "2", "resourceInformations": {"resourceInformation": {"name": "yarn.io/gpu", "value": 1}}},
	"am-container-spec": {
		"commands": {"command": "run 1><LOG_DIR>/stdout"},
		"environment": {"entry": {"key": "A", "value": " b "}, "entry": [{"key": "N", "value": 5}]},
		"local-resources": {"entry": [{"key": "lib", "value":
			{"resource": "hdfs://nn:1/a/lib.tgz", "type": "ARCHIVE", "visibility": "PRIVATE", "size": 9, "timestamp": 8, "colour": "red"}}]},
		"service-data": {"entry": {"key": "shuffle", "value": "-_8"}},
		"credentials": {"tokens": {"entry": {"key": "nn", "value": "TOKEN"}}, "secrets": {"entry": {"key": "s", "value": "c2VjcmV0MQ=="}}},
		"application-acls": {"entry": [{"key": "VIEW_APP", "value": "ann ops"}, {"key": "MODIFY_APP", "value": "*"}]}
	}
}
`
	submissionXML = `<?xml version="1.0" encoding="UTF-16"?>
<application-submission-context>
	<application-id>
		application_1_0007
	</application-id><application-name>café</application-name><application-type>SHELL</application-type><queue>etl</queue><priority>3</priority>
	<max-app-attempts>2</max-app-attempts><keep-containers-across-application-attempts>true</keep-containers-across-application-attempts>
	<application-tags><tag>One</tag><tag>two</tag></application-tags><log-aggregation-context/>
	<resource><memory>1024</memory><vCores>2</vCores>
		<resourceInformations><resourceInformation><name>yarn.io/gpu</name><value>1</value></resourceInformation></resourceInformations></resource>
	<am-container-spec>
		<commands><command>run 1&gt;<![CDATA[<LOG_DIR>]]>/stdout</command></commands>
		<environment><entry><key>A</key><value> b </value></entry><entry><key>N</key><value>5</value></entry></environment>
		<local-resources><entry><key>lib</key><value><resource>hdfs://nn:1/a/lib.tgz</resource><type>ARCHIVE</type><visibility>PRIVATE</visibility>
			<size>9</size><timestamp>8</timestamp><colour/></value></entry></local-resources>
		<service-data><entry><key>shuffle</key><value>+/8=</value></entry></service-data>
		<credentials><tokens><entry><key>nn</key><value>TOKEN</value></entry></tokens><secrets><entry><key>s</key><value>c2Vj
cmV0MQ</value></entry></secrets></credentials>
		<application-acls><entry><key>VIEW_APP</key><value>ann ops</value></entry><entry><key>MODIFY_APP</key><value>*</value></entry></application-acls>
	</am-container-spec>
</application-submission-context>
`
)

func readSubmission(contentType, content string) (_ *api.SubmitApplicationRequest, ignored []string, _ error) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(content))
	r.Header.Set("Content-Type", contentType)
	body, err := newExchange(httptest.NewRecorder(), r).body()
	if err != nil {
		return nil, nil, err
	}
	request, err := submissionOf(body)
	return request, body.unread(), err
}

func TestASubmissionMeansTheSameHoweverItWasSaved(t *testing.T) {
	want := &api.SubmitApplicationRequest{
		Submission: &api.Submission{
			ApplicationId: "application_1_0007", Name: "café", Type: "SHELL", Queue: "etl", Priority: new(int32(3)), MaxAttempts: 2, KeepContainers: true,
			Tags: []string{"one", "two"}, MasterResource: &api.Resource{MemoryMb: 1024, Vcores: 2, Named: map[string]int64{"yarn.io/gpu": 1}},
			ViewAcl: &api.Acl{Users: []string{"ann"}, Groups: []string{"ops"}}, ModifyAcl: &api.Acl{Everyone: true},
		},
		MasterLaunch: &api.LaunchSpec{
			Shell: []string{"run 1><LOG_DIR>/stdout"}, Environment: map[string]string{"A": " b ", "N": "5"}, ServiceData: map[string][]byte{"shuffle": {0xfb, 0xff}},
			Files: []*api.File{{Name: "lib", Url: "hdfs://nn:1/a/lib.tgz", SourceName: "lib.tgz", Type: api.FileType_FILE_TYPE_ARCHIVE,
				Visibility: api.Visibility_VISIBILITY_PRIVATE, SizeBytes: 9, ModifiedMs: 8}},
			Credentials: credentials.File{
				Tokens:  []credentials.Named[credentials.Token]{{Alias: "nn", Value: testToken}},
				Secrets: []credentials.Named[[]byte]{{Alias: "s", Value: []byte("secret1")}},
			}.Bytes(),
		},
	}
	for kind, clean := range map[string]string{"application/json; charset=UTF-8": submissionJSON, "application/xml": submissionXML} {
		clean = strings.Replace(clean, "TOKEN", base64.RawURLEncoding.EncodeToString(testToken.Bytes()), 1)
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
		for _, saved := range []string{clean, "\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), little, big} {
			got, ignored, err := readSubmission(kind, saved)
			require.NoError(t, err, kind)
			require.Empty(t, cmp.Diff(want, got, protocmp.Transform()), kind)
			require.Equal(t, []string{"log-aggregation-context", "am-container-spec/local-resources/entry/value/colour"}, ignored)
		}
	}
}

func TestABadSubmissionNamesItsFault(t *testing.T) {
	const json, xml, id = "application/json", "application/xml", `{"application-id": "application_1_1", `
	spec := func(member string) string {
		return id + `"am-container-spec": {"commands": {"command": "true"}, ` + member + `}}`
	}
	for _, c := range []struct {
		kind, body string
		status     int
		words      string
	}{
		{"application/x-www-form-urlencoded", "a=b", 415, "send application/json"},
		{json, "", 400, "it is empty"},
		{json, "null", 400, "one object"},
		{json, "[{}]", 400, "one object"},
		{json, "{} {}", 400, "one object"},
		{json, `{"a": 1,}`, 400, "invalid character"},
		{json, `{"application-name": "caf` + "\xe9" + `"}`, 400, "not UTF-8"},
		{json, "{\x00}\x00", 400, "byte order mark"},
		{json, `{"a":` + strings.Repeat("[", 1000), 400, "32 deep"},
		{json, strings.Repeat(" ", maxBodyBytes+1), 413, "larger than"},
		{xml, strings.Repeat("<a>", 1000), 400, "32 deep"},
		{xml, "<a/><b/>", 400, "one object"},
		{xml, `<!DOCTYPE a [<!ENTITY e "text">]><a>&e;</a>`, 400, "entity"},
		{json, id + `"queue": "a"}`, 400, "no command"},
		{json, id + `"reservation-id": "reservation_1_1"}`, 400, "no reservation system"},
		{json, id + `"unmanaged-AM": true, "priority": 1.5}`, 400, "priority must be a whole number"},
		{json, id + `"unmanaged-AM": true, "max-app-attempts": 4294967297}`, 400, "of 32 bits"},
		{json, spec(`"environment": {"entry": {"value": "x"}}`), 400, "environment must be"},
		{json, spec(`"local-resources": {"entry": {"key": "a", "value": {"resource": "file:///a", "type": "ZIP"}}}`), 400, "FILE, ARCHIVE or PATTERN"},
		{json, spec(`"local-resources": {"entry": {"key": "a"}}`), 400, `the resource of "a" must be a URL`},
		{json, spec(`"credentials": {"secrets": {"entry": {"key": "a", "value": "hunter 2!"}}}`), 400, "must be base64"},
		{json, spec(`"application-acls": {"entry": {"key": "ALL"}}`), 400, "ApplicationAccessType.ALL"},
	} {
		_, _, err := readSubmission(c.kind, c.body)
		require.ErrorContains(t, err, c.words)
		require.NotContains(t, err.Error(), "hunter")
		require.Equal(t, c.status, refusalOf(err).status, c.words)
	}
}

func FuzzSubmission(f *testing.F) {
	f.Add(false, submissionJSON)
	f.Add(true, submissionXML)
	f.Fuzz(func(t *testing.T, xml bool, content string) {
		if _, _, err := readSubmission(map[bool]string{false: "application/json", true: "application/xml"}[xml], content); err != nil {
			require.Equal(t, http.StatusBadRequest, refusalOf(err).status, err)
		}
	})
}

func TestAPlainValueInPlaceOfAnObjectIsReportedAsIgnored(t *testing.T) {
	_, ignored, err := readSubmission("application/json", `{"application-id": "application_1_0007", "resource": "4g", "application-tags": ["a"],
		"am-container-spec": {"commands": {"command": "true"}, "environment": "A=b", "credentials": "", "service-data": {}}}`)
	require.NoError(t, err)
	require.Equal(t, []string{"resource", "application-tags", "am-container-spec/environment"}, ignored)
}
