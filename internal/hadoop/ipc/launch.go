package ipc

import (
	"net"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

var (
	fileTypes = map[yarnpb.FileType]api.FileType{
		yarnpb.FileType_FILE_TYPE_FILE:    api.FileType_FILE_TYPE_FILE,
		yarnpb.FileType_FILE_TYPE_ARCHIVE: api.FileType_FILE_TYPE_ARCHIVE,
		yarnpb.FileType_FILE_TYPE_PATTERN: api.FileType_FILE_TYPE_PATTERN,
	}
	visibilities = map[yarnpb.Visibility]api.Visibility{
		yarnpb.Visibility_VISIBILITY_PUBLIC:      api.Visibility_VISIBILITY_PUBLIC,
		yarnpb.Visibility_VISIBILITY_PRIVATE:     api.Visibility_VISIBILITY_PRIVATE,
		yarnpb.Visibility_VISIBILITY_APPLICATION: api.Visibility_VISIBILITY_APPLICATION,
	}
)

func launchSpec(launch *yarnpb.LaunchContext) *api.LaunchSpec {
	spec := &api.LaunchSpec{Shell: launch.GetCommands(), Credentials: launch.GetCredentials(), Files: each(launch.GetFiles(), file),
		Environment: map[string]string{}, ServiceData: map[string][]byte{}}
	for _, variable := range launch.GetEnvironment() {
		spec.Environment[variable.GetKey()] = variable.GetValue()
	}
	for _, data := range launch.GetServiceData() {
		spec.ServiceData[data.GetKey()] = data.GetValue()
	}
	return spec
}

func file(entry *yarnpb.LaunchContext_File) *api.File {
	resource, from := entry.GetValue(), entry.GetValue().GetUrl()
	source := url.URL{Scheme: from.GetScheme(), Host: from.GetHost(), Path: from.GetPath()}
	if from.GetPort() > 0 {
		source.Host = net.JoinHostPort(strings.Trim(source.Host, "[]"), strconv.Itoa(int(from.GetPort())))
	}
	if user, password, found := strings.Cut(from.GetUserInfo(), ":"); found {
		source.User = url.UserPassword(user, password)
	} else if user != "" {
		source.User = url.User(user)
	}
	return &api.File{
		Name: entry.GetKey(), Url: source.String(), SourceName: path.Base(source.Path), SizeBytes: resource.GetSize(), ModifiedMs: resource.GetModifiedMs(),
		Type: fileTypes[resource.GetType()], Pattern: resource.GetPattern(), Visibility: visibilities[resource.GetVisibility()],
		Executable: resource.GetType() == yarnpb.FileType_FILE_TYPE_FILE, // As in YARN, where streaming's scripts rely on it.
	}
}
