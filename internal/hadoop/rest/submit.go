package rest

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/conf"
	"github.com/clew/clew/internal/hadoop/credentials"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

// noPriority is YARN's Priority.UNDEFINED.
const noPriority = -1

func (m *manager) newApplication(x *exchange) error {
	issued, err := adapter.Call(x.ctx, m.Client.NewApplication, &api.NewApplicationRequest{})
	if err != nil {
		return err
	}
	return m.show(x, "NewApplication", bare, func(v view) {
		v.text("application-id", issued.GetApplicationId())
		v.resource("maximum-resource-capability", issued.GetMaximumAllocation())
	})
}

func (m *manager) submit(x *exchange) error {
	body, err := x.body()
	if err != nil {
		return err
	}
	request, err := submissionOf(body)
	if err != nil {
		return err
	}
	request.Submission.Traceparent = x.r.Header.Get("Traceparent")
	if ignored := slices.Compact(slices.Sorted(slices.Values(body.unread()))); len(ignored) > 0 {
		x.w.Header().Set("Warning", fmt.Sprintf("299 clew %+.1000q", "ignored: "+strings.Join(ignored, ", ")))
	}
	_, err = adapter.Call(x.ctx, m.Client.SubmitApplication, request)
	switch kind := api.KindOf(err); {
	case kind == api.ErrorKind_ERROR_KIND_DENIED:
		return badRequest("org.apache.hadoop.security.AccessControlException: %v", err)
	case kind == api.ErrorKind_ERROR_KIND_NOT_FOUND:
		return badRequest("%v", err)
	case err != nil && kind != api.ErrorKind_ERROR_KIND_REJECTED: // A rejected one is FAILED, with the reason, as in YARN.
		return err
	}
	x.w.Header().Set("Location", x.base()+clusterPrefix+"/apps/"+request.GetSubmission().GetApplicationId())
	x.begin(http.StatusAccepted, "application/json")
	return nil
}

func submissionOf(body *element) (*api.SubmitApplicationRequest, error) {
	id, err := cluster.ParseAppID(body.get("application-id").word())
	if err != nil {
		return nil, badRequest("Could not parse application id %s", body.get("application-id").word())
	}
	if body.get("reservation-id").word() != "" {
		return nil, badRequest("clew has no reservation system; leave out reservation-id")
	}
	var v values
	spec := body.get("am-container-spec")
	submission := &api.Submission{
		ApplicationId:   id.String(),
		Name:            body.get("application-name").string(),
		Type:            body.get("application-type").word(),
		Queue:           body.get("queue").word(),
		Label:           body.get("app-node-label-expression").word(),
		MasterLabel:     body.get("am-container-node-label-expression").word(),
		MasterResource:  v.resource(body.get("resource")),
		Unmanaged:       v.bool(body.get("unmanaged-AM")),
		MaxAttempts:     int32(max(0, v.number(body.get("max-app-attempts"), 32))),
		KeepContainers:  v.bool(body.get("keep-containers-across-application-attempts")),
		FailureWindowMs: max(0, v.number(body.get("attempt-failures-validity-interval"), 64)),
	}
	if given := body.get("priority"); given != nil && v.number(given, 32) != noPriority {
		submission.Priority = new(int32(v.number(given, 32)))
	}
	for _, tag := range body.get("application-tags").all("tag") {
		submission.Tags = append(submission.Tags, strings.ToLower(tag.word()))
	}
	for _, entry := range v.entries(spec.get("application-acls")) {
		parsed := conf.ParseACL(entry.value.string())
		acl := &api.Acl{Everyone: parsed.Everyone, Users: parsed.Users, Groups: parsed.Groups}
		switch entry.key {
		case "VIEW_APP":
			submission.ViewAcl = acl
		case "MODIFY_APP":
			submission.ModifyAcl = acl
		default:
			return nil, noConstant("org.apache.hadoop.yarn.api.records.ApplicationAccessType", entry.key)
		}
	}
	request := &api.SubmitApplicationRequest{Submission: submission}
	if !submission.GetUnmanaged() {
		if request.MasterLaunch = v.launch(spec); len(request.GetMasterLaunch().GetShell()) == 0 {
			return nil, badRequest(`the master has no command; send "am-container-spec": {"commands": {"command": "..."}}`)
		}
	}
	return request, v.err
}

// entry is one pair of a Java map.
type entry struct {
	key   string
	value *element
}

func (v *values) entries(javaMap *element) (all []entry) {
	for _, e := range javaMap.all("entry") {
		if all = append(all, entry{e.get("key").string(), e.get("value")}); all[len(all)-1].key == "" {
			v.refuse(javaMap, "a list of entries that each have a key")
		}
	}
	return all
}

func (v *values) resource(e *element) *api.Resource {
	resource := &api.Resource{MemoryMb: v.number(e.get("memory"), 64), Vcores: v.number(e.get("vCores"), 64), Named: map[string]int64{}}
	for _, information := range e.get("resourceInformations").all("resourceInformation") {
		if name := information.get("name").word(); name != memoryName && name != vcoresName {
			resource.Named[name] = v.number(information.get("value"), 64)
		}
	}
	return resource
}

func (v *values) launch(spec *element) *api.LaunchSpec {
	launch := &api.LaunchSpec{Environment: map[string]string{}, ServiceData: map[string][]byte{}}
	for _, command := range spec.get("commands").all("command") {
		launch.Shell = append(launch.Shell, command.string())
	}
	for _, variable := range v.entries(spec.get("environment")) {
		launch.Environment[variable.key] = variable.value.string()
	}
	for _, service := range v.entries(spec.get("service-data")) {
		launch.ServiceData[service.key] = v.base64(service.value)
	}
	for _, file := range v.entries(spec.get("local-resources")) {
		launch.Files = append(launch.Files, v.file(file.key, file.value))
	}
	var held credentials.File
	for _, given := range v.entries(spec.get("credentials").get("tokens")) {
		token, err := credentials.ParseToken(v.base64(given.value))
		if err != nil {
			v.refuse(spec.get("credentials"), "Hadoop's tokens, as Token.encodeToUrlString writes them")
		}
		held.Tokens = append(held.Tokens, credentials.Named[credentials.Token]{Alias: given.key, Value: token})
	}
	for _, given := range v.entries(spec.get("credentials").get("secrets")) {
		held.Secrets = append(held.Secrets, credentials.Named[[]byte]{Alias: given.key, Value: v.base64(given.value)})
	}
	launch.Credentials = held.Bytes()
	return launch
}

func (v *values) file(name string, e *element) *api.File {
	kind, visibility := cmp.Or(e.get("type").word(), "FILE"), cmp.Or(e.get("visibility").word(), "APPLICATION")
	file := &api.File{
		Name: name, Url: e.get("resource").word(), Pattern: e.get("pattern").string(),
		Type: api.FileType(api.FileType_value["FILE_TYPE_"+kind]), Visibility: api.Visibility(api.Visibility_value["VISIBILITY_"+visibility]),
		SizeBytes: v.number(e.get("size"), 64), ModifiedMs: v.number(e.get("timestamp"), 64),
	}
	source, err := url.Parse(file.GetUrl())
	switch {
	case yarnview.Name(file.GetType()) != kind:
		v.refuse(e.get("type"), "FILE, ARCHIVE or PATTERN")
	case yarnview.Name(file.GetVisibility()) != visibility:
		v.refuse(e.get("visibility"), "PUBLIC, PRIVATE or APPLICATION")
	case err != nil || file.GetUrl() == "":
		v.refuse(&element{name: fmt.Sprintf("the resource of %.200q", name)}, "a URL")
	case source.Path != "":
		file.SourceName = path.Base(source.Path)
	}
	return file
}

// base64 takes both alphabets, with or without padding and line breaks, as Hadoop's decoder does.
func (v *values) base64(e *element) []byte {
	data, err := base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(e.word()))
	if err != nil {
		v.refuse(e, "base64")
	}
	return data
}
