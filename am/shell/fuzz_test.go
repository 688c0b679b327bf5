package shell

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
)

// FuzzArguments requires that a job which a master reads is one that it could have been given.
func FuzzArguments(f *testing.F) {
	f.Add("--count=2|--memory=1|--vcores=1|--resource=gpu=1|--file={\"name\":\"a\",\"url\":\"https://h/a\"}|--|true|--count=3", "CLEW_TASK_ENV_A=b=c|CLEW_FILE_URL_0=https://h/a?s")
	f.Fuzz(func(t *testing.T, arguments, environ string) {
		job, err := parseJob(strings.Split(arguments, "|"), strings.Split(environ, "|"))
		if err != nil {
			return
		}
		launch := job.MasterLaunch()
		var variables []string
		for name, value := range launch.GetEnvironment() {
			variables = append(variables, name+"="+value)
		}
		again, err := parseJob(launch.GetArguments()[1:], variables)
		require.NoError(t, err)
		require.True(t, proto.Equal(launch, again.MasterLaunch()))
	})
}
