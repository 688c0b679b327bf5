package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func newSite(t *testing.T) Site {
	return Site{
		WorkDir: t.TempDir(), LogDir: "/logs/c1",
		Defaults: map[string]string{"LANG": "C", "TZ": "UTC"},
		Fixed:    map[string]string{"CONTAINER_ID": "c1", "USER": `o"$(neil)`},
	}
}

func run(t *testing.T, spec Spec, site Site) (string, error) {
	require.NoError(t, spec.Validate())
	p, err := Prepare(spec, site)
	if err != nil {
		return "", err
	}
	out, err := (&exec.Cmd{Path: p.Path, Args: p.Args, Env: p.Env, Dir: site.WorkDir}).CombinedOutput()
	if errno := syscall.Errno(0); err != nil {
		require.ErrorAs(t, err, &errno, "%s", out)
		return p.Explain(errno), nil
	}
	return string(out), nil
}

func TestPlainValuesStayLiteral(t *testing.T) {
	site := newSite(t)
	out, err := run(t, Spec{
		Arguments:   []string{"printenv", "A", "TZ", "LANG", "CONTAINER_ID"},
		Environment: map[string]string{"A": `$TZ {{TZ}} <CPS> "`, "TZ": "CET", "CONTAINER_ID": "forged"},
	}, site)
	require.NoError(t, err)
	require.Equal(t, "$TZ {{TZ}} <CPS> \"\nCET\nC\nc1\n", out)
	require.NoFileExists(t, filepath.Join(site.WorkDir, ScriptName))
}

func TestShellSpecsExpandAsInYARN(t *testing.T) {
	site := newSite(t)
	out, err := run(t, Spec{
		// Quoted as Spark does: \$ and \" survive the first round, and single quotes the second.
		Shell: []string{"printenv A LANG CONTAINER_ID USER;", "echo <LOG_DIR>/out {{Z}}", `'\$Z \"q\"';`,
			`[ \$JVM_PID = \$\$ ] && cat $HADOOP_TOKEN_FILE_LOCATION && ls -d tmp`},
		Environment: map[string]string{
			"A": "{{PWD}}<CPS>${M}<CPS>a", "M": "$Z/m", "Z": "z", "LANG": "$LANG.UTF-8", "CONTAINER_ID": "forged",
		},
		Credentials: []byte("tokens\n"),
	}, site)
	require.NoError(t, err)
	require.Equal(t, site.WorkDir+":z/m:a\nC.UTF-8\nc1\no\"$(neil)\n/logs/c1/out z $Z \"q\"\ntokens\ntmp\n", out)
}

func TestAddOpensFollowsTheJavaVersion(t *testing.T) {
	for version, want := range map[string]string{"1.8.0_402": "", "11.0.2": "", "17.0.9": addOpens, "21": addOpens} {
		site := newSite(t)
		site.Defaults["JAVA_HOME"] = t.TempDir()
		require.NoError(t, os.WriteFile(site.Defaults["JAVA_HOME"]+"/release", []byte(`JAVA_VERSION="`+version+`"`), 0o600))
		out, err := run(t, Spec{Shell: []string{"echo <ADD_OPENS>"}}, site)
		require.NoError(t, err)
		require.Equal(t, want+"\n", out, version)
	}
}

func TestAProgramThatCannotRunNamesTheCause(t *testing.T) {
	site := newSite(t)
	for name, content := range map[string]string{"dos": "#!/bin/sh\r\n", "bare": "echo\n", "odd": "#!/no/python -u\n"} {
		require.NoError(t, os.WriteFile(filepath.Join(site.WorkDir, name), []byte(content), 0o700))
	}
	require.NoError(t, os.WriteFile(filepath.Join(site.WorkDir, "text"), nil, 0o600))
	for program, want := range map[string]string{
		"nonesuch": `"nonesuch" is not on the container's PATH`, "./nonesuch": "does not exist", "/": "not a file",
		"dos": "write ./dos", "echo hi": "each argument apart", "./text": "chmod +x",
		"./dos": "Windows line endings", "./bare": "starts with #!", "./odd": `interpreter "/no/python"`,
	} {
		message, err := run(t, Spec{Arguments: []string{program}}, site)
		if err != nil {
			message = err.Error()
		}
		require.Contains(t, message, want)
	}
}

func TestValidateRefusesWhatCannotBeExecuted(t *testing.T) {
	command := []string{"true"}
	for want, spec := range map[string]Spec{
		"either":          {},
		"not both":        {Arguments: command, Shell: command},
		"command holds":   {Arguments: []string{"a\x00"}},
		"value of A":      {Arguments: command, Environment: map[string]string{"A": "\x00"}},
		`"A=B" cannot`:    {Arguments: command, Environment: map[string]string{"A=B": ""}},
		`"a;b" cannot na`: {Shell: command, Environment: map[string]string{"a;b": ""}},
	} {
		require.ErrorContains(t, spec.Validate(), want)
	}
}
