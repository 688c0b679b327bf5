package service

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/am/service/internal/core"
	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
)

func validComponent(name string) *api.ServiceComponent {
	return &api.ServiceComponent{Name: name, Count: 10, Command: []string{"serve"}, Resource: &api.Resource{MemoryMb: 128, Vcores: 1},
		Readiness: &api.ServiceComponent_Readiness{IntervalMs: 1000, TimeoutMs: 1000}, Restart: &api.ServiceComponent_Restart{BackoffMs: 1000, MaxBackoffMs: 1000}}
}

func TestSecretsTravelOnlyInTheEnvironment(t *testing.T) {
	component := validComponent("web")
	component.Environment = map[string]string{"URL": "user:hunter2@${instance.host}/db"}
	component.Files = []*api.File{{Name: "a", Url: "https://user:hunter2@example.org/a"}}
	service := &api.ServiceSpec{Name: "shop", Components: []*api.ServiceComponent{component}}
	master, err := MasterLaunch(service)
	require.NoError(t, err)
	decoded, err := decodeSpec(master.GetEnvironment()[specVariable])
	require.NoError(t, err)
	require.True(t, proto.Equal(service, decoded))

	instance := instanceLaunch("shop", core.Launch{Component: component})
	require.NotContains(t, fmt.Sprint(master.GetArguments(), master.GetFiles(), instance.GetArguments()), "hunter2")
	require.Equal(t, map[string]string{"URL": "user:hunter2@${instance.host}/db", "CLEW_SECRET": "user:hunter2@\n/db"}, instance.GetEnvironment())
}

func TestTheLargestRecordFitsInASave(t *testing.T) {
	service := &api.ServiceSpec{Name: "shop"}
	for i := range 100 {
		service.Components = append(service.Components, validComponent(fmt.Sprintf("c%039d", i)))
	}
	for first := service.GetComponents()[0]; spec.Validate(service) == nil; {
		first.Command = append(first.Command, strings.Repeat("x", 200))
	}
	record := core.FirstRecord(service)
	record.Next, record.Previous, record.Message = record.GetCurrent(), record.GetCurrent(), strings.Repeat("x", 6<<10)
	record.End = &api.ServiceRecord_End{Message: record.GetMessage()}
	for i := range 300 {
		record.Finished = append(record.Finished, &api.ServiceRecord_Finished{Component: fmt.Sprintf("c%039d", i), Revision: 1000, Succeeded: make([]int32, 10)})
	}
	for range spec.MaxInstances {
		record.Watched = append(record.Watched, "container_e100_1410901177871_100001_100_1000001")
	}
	uploads := &api.LaunchSpec{Files: slices.Repeat([]*api.File{{Url: fmt.Sprintf("upload:%064d", 0)}}, 300)}
	require.LessOrEqual(t, proto.Size(record)+proto.Size(uploads), 256<<10)
}

func TestEveryVersionsUploadsAreKept(t *testing.T) {
	version := func(urls ...string) *api.ServiceRecord_Version {
		component := &api.ServiceComponent{}
		for _, url := range urls {
			component.Files = append(component.Files, &api.File{Url: url})
		}
		return &api.ServiceRecord_Version{Spec: &api.ServiceSpec{Components: []*api.ServiceComponent{component}}}
	}
	var urls []string
	for _, file := range uploadsOf(&api.ServiceRecord{Current: version("upload:1", "https://example.org/a"), Next: version("upload:1", "upload:2"), Previous: version("upload:3")}) {
		urls = append(urls, file.GetUrl())
	}
	require.Equal(t, []string{"upload:1", "upload:2", "upload:3"}, urls)
}

// A program can send what no file can say. The manager would refuse to save these.
func TestUploadsThatCannotBeSavedAreRefused(t *testing.T) {
	component := validComponent("web")
	component.Files = []*api.File{{Name: "a", Url: "upload:a"}}
	_, err := MasterLaunch(&api.ServiceSpec{Name: "shop", Components: []*api.ServiceComponent{component}})
	require.ErrorContains(t, err, `components.web.files: the URL of "a" is not upload:SHA256`)

	component.Files = nil
	for i := range 101 {
		component.Files = append(component.Files, &api.File{Name: fmt.Sprint(i), Url: fmt.Sprintf("upload:%064d", i)})
	}
	_, err = MasterLaunch(&api.ServiceSpec{Name: "shop", Components: []*api.ServiceComponent{component}})
	require.ErrorContains(t, err, "at most 100 files, not 101")
}
